format_version: 2
steps: 40000
seed: 0
objective: null
optimizer:
  critic_lr: null
  fits: false
  _target_: twinstep.optim.OptimisticAdagrad
  name: oadagrad
  lr: 0.0005
  eps: 1.0e-08
  weight_decay: 0.0
scheduler: {}
callbacks: {}
loggers: {}
lookahead:
  period: 0
  alpha: 0.5
logger:
  mode: null
  project: null
  entity: null
  group: cifar10_long
  name: cifar10_long/oadagrad
  tags: null
  notes: null
  id: 34d7d33dab44
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.gan.GAN
  name: gan
  generator:
    _target_: twinstep.gan.dcgan.generator
    _partial_: true
  critic:
    _target_: twinstep.gan.dcgan.critic
    _partial_: true
  classes: null
  width: 32
  latent: 100
  loss: wgan_gp
  penalty: 10.0
  ema_decay: 0.0
  augment: false
  compiled: true
  graph: false
  log_every: 100
eval:
  every: 4000
  samples: 1000
  splits: 1
  weights: torchvision
  metrics:
  - score
  - kid
  iterate: z
  half: true
data:
  _target_: twinstep.data.image_sets.Cifar10
  name: cifar10
  batch_size: 64
  root: null
trainer:
  name: default
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: null
  threads: 1
experiment: cifar10_long
