# @package _global_
# How fast the tuner learns just within the paper's gain limit, and just within the certified one.
defaults:
  - override /data: regression

steps: 30000

model:
  logs_per_decade: 40

data:
  noise_std: 0.01
  replicas: 32

optimizer:
  beta: 0.9

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.regressors: white,correlated
      optimizer.lr: 0.0588,1.245
