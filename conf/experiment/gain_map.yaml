# @package _global_
# Where in the plane of (β, γ) the tuner diverges, on white and on correlated regressors.
defaults:
  - override /data: regression

steps: 10000

model:
  _target_: twinstep.papers.probes.gain_map.GainMap
  betas: 39
  gains: 60
  logs_per_decade: 5

data:
  replicas: 4

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.regressors: white,correlated
