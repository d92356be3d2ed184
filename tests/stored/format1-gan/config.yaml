format_version: 1
steps: 3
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
  name: digits-adam3
  id: 5d1487dfd0ff
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.gan.GAN
  name: gan
  width: 2
  latent: 4
  loss: wgan_gp
  penalty: 10.0
  ema_decay: 0.9
  compiled: true
  graph: false
  log_every: 1
eval:
  every: 250
  samples: 0
  splits: 10
  weights: tf2015
  metrics:
  - score
  - fid
  iterate: z
  half: false
data:
  _target_: twinstep.data.image_sets.Digits
  name: digits
  batch_size: 8
  root: null
optimizer:
  _target_: twinstep.optim.Adam3
  name: adam3
  fits:
  - game
  - gan
  - ring
  lr: 0.0005
  betas:
  - 0.5
  - 0.9
  - 0.5
  eps: 0.01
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
