format_version: 1
steps: 150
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
  name: file-ht
  id: bc6859538861
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.file.FileRegression
  name: file
  compiled: true
  logs_per_decade: 3
  intercept: true
  calibrate: true
  whiten: null
  baselines: true
data:
  _target_: twinstep.data.file.FileStream
  name: file
  path: /tmp/sunspots.csv
  target: SUNACTIVITY
  inputs: null
  na: 3
  nb: null
  delay: null
  header: null
  decimal: null
  encoding: utf-8-sig
optimizer:
  _target_: twinstep.optim.HighOrderTuner
  name: ht
  fits:
  - regression
  - file
  lr: 0.6
  beta: 0.5
  mu: 0.0
  certified: true
trainer:
  name: default
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: null
  threads: 1
experiment: null
