# @package _global_
# Where the tuner settles as the noise grows, within the paper's gain limit.
defaults:
  - override /data: regression

steps: 30000

model:
  _target_: twinstep.papers.probes.tuner.TunerProbe
  vartheta0: 0.0

data:
  replicas: 32

optimizer:
  lr: 0.046
  beta: 0.5
  mu: 0.01

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.noise_std: 0.01,0.1,1,10,100,1000
