format_version: 1
steps: 50
seed: 0
objective: null
lookahead:
  period: 3
  alpha: 0.5
logger:
  mode: disabled
  project: null
  entity: null
  group: null
  name: game-adam3
  id: c462ee8221b2
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.game.Game
  name: game
  compiled: true
  logs_per_decade: 3
  diagnostics: false
data:
  _target_: twinstep.data.games.QuadraticGame
  name: game
  c: 1010.0
  k: 0.01
  curvature: 1.0
  batch_size: 1
  replicas: 2
optimizer:
  _target_: twinstep.optim.Adam3
  name: adam3
  fits:
  - game
  - gan
  - ring
  lr: 0.01
  betas:
  - 0.0
  - 9.802950884275184e-07
  - 0.1
  eps: 1.0e-08
  beta1_decay: 1.0
  initial_max: 0.0
trainer:
  name: default
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: null
  threads: 1
experiment: null
