# @package _global_
# Noise that meets the tuner's assumptions, yet keeps throwing V out of Theorem 4.2's set. The large
# μ and the large noise make that set as tight as it gets.
defaults:
  - override /data: regression

steps: 3000000

model:
  _target_: twinstep.papers.probes.tuner.TunerProbe
  vartheta0: 0.0

data:
  dim: 1
  regressors: constant
  noise: heavy_tailed
  noise_std: 1000.0
  replicas: 16

optimizer:
  lr: 0.052
  beta: 0.9
  mu: 0.5
