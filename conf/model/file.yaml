_target_: twinstep.models.file.FileRegression
name: file
compiled: true
logs_per_decade: 20
intercept: true
calibrate: true # centre and scale the columns
whiten: null # true or false; by default, for up to 32 collinear regressors
baselines: true # also run NLMS and RLS, for the summary
