# @package _global_
# Regressors that grow a hundredfold after 1,000 samples. Until then all four methods learn equally
# fast, and the tuner is within the paper's gain limit.
defaults:
  - override /data: regression

steps: 6000

model:
  logs_per_decade: 200

data:
  regressors: jumping
  replicas: 16

tuned:
  ht: { lr: 0.046 }
  nlms: { lr: 0.046 }
  sgd: { lr: 0.0027 }
  nesterov: { lr: 0.00027 }

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: ht,nlms,sgd,nesterov
