# @package _global_
# NLMS over a range of steps, on the streams of experiment=gain_limits.
defaults:
  - override /data: regression
  - override /optimizer: nlms

steps: 5000

model:
  logs_per_decade: 40

data:
  noise_std: 0.01
  replicas: 32

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.regressors: white,correlated
      optimizer.lr: 0.8,1.0,1.2,1.4,1.6
