# @package _global_
# A constant regressor without noise, whose f has a condition number near 10,000. The gains are the
# paper's limit, the certified limit, gradient descent (β = 1) at its best step, and Nesterov's.
defaults:
  - override /data: regression

steps: 3000000

model:
  _target_: twinstep.papers.probes.tuner.TunerProbe
  vartheta0: 1.0

data:
  regressors: constant
  scale: 100.0
  noise_std: 0.0

optimizer:
  mu: 1.0e-4
  certified: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: >-
        {beta:0.95,lr:0.059},{beta:0.38,lr:3.37},{beta:1.0,lr:1.999},{beta:0.0198,lr:50.5}
