format_version: 1
steps: 100
seed: 0
objective: null
lookahead:
  period: 0
  alpha: 0.5
logger:
  mode: disabled
  project: null
  entity: null
  group: null
  name: regression-ht
  id: a825648322d3
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.gain_map.GainMap
  name: regression
  compiled: true
  logs_per_decade: 2
  nesterov_start: false
  betas: 3
  gains: 5
data:
  _target_: twinstep.data.synthetic.SyntheticStream
  name: regression
  dim: 2
  regressors: white
  scale: 1.0
  correlation: 0.95
  jump: 100.0
  period: 1000
  noise: gaussian
  noise_std: 0.1
  bias: 0.1
  replicas: 1
optimizer:
  _target_: twinstep.optim.HighOrderTuner
  name: ht
  fits:
  - regression
  - file
  lr: 0.1
  beta: 0.5
  mu: 1.0e-06
  certified: true
trainer:
  name: default
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: null
  threads: 1
experiment: null
