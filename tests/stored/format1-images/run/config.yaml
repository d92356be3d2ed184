format_version: 1
steps: 1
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
  name: images-adam3
  id: 1fd5c79c6c09
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.gan.GAN
  name: gan
  width: 1
  latent: 2
  loss: wgan_gp
  penalty: 10.0
  ema_decay: 0.0
  compiled: true
  graph: false
  log_every: 100
eval:
  every: 500
  samples: 0
  splits: 10
  weights: tf2015
  metrics:
  - fid
  - kid
  iterate: z
  half: false
data:
  _target_: twinstep.data.image_folder.ImageFolder
  name: images
  path: /tmp/fi/in
  size: 32
  batch_size: 2
  root: /tmp/fi/c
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
