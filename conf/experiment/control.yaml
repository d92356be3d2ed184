# @package _global_
# A plant that changes, under a controller that uses the estimate. Each rule runs as published, and
# as the regressors run it by default.
defaults:
  - override /data: control

data:
  replicas: 16

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: ht,nlms,rls
      model.estimator: default,published
