# @package _global_
# The tuner's V from far away, under three kinds of noise: just within the paper's gain limit, and
# at half of the certified one.
defaults:
  - override /data: regression

steps: 200000

model:
  _target_: twinstep.papers.probes.tuner.TunerProbe
  vartheta0: 1.0e+5

data:
  noise_std: 5.0
  bias: 5.0
  replicas: 32

optimizer:
  beta: 0.5
  mu: 0.01

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer.lr: 0.046,1.4
      data.noise: gaussian,biased,heavy_tailed
