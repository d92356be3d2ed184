# @package _global_
# Biased noise and a fading regressor: without the leak μ, the tuner's estimate drifts away.
defaults:
  - override /data: regression

steps: 1000000

data:
  dim: 1
  regressors: fading
  noise: biased
  bias: 0.5
  replicas: 16

optimizer:
  lr: 0.046
  beta: 0.5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.mu: 0.0,1e-6,0.01
