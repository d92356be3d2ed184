format_version: 1
steps: 50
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
  id: 473bb6f10371
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.regression.Regression
  name: regression
  compiled: true
  logs_per_decade: 3
  nesterov_start: false
data:
  _target_: twinstep.data.synthetic.SyntheticStream
  name: regression
  dim: 4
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
