_target_: twinstep.models.regression.Regression
name: regression
compiled: true
logs_per_decade: 20
nesterov_start: false
