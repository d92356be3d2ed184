_target_: twinstep.models.file.FileRegression
name: file
compiled: true
logs_per_decade: 20
intercept: true
calibrate: true # step in a metric learned from the rows; false is the paper's algorithm
whiten: null # whether that metric is a matrix; by default, for up to 200 regressors
baselines: true # also run NLMS and RLS, for the summary
