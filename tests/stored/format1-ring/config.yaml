format_version: 1
steps: 3
seed: 0
objective: null
lookahead:
  period: 2
  alpha: 0.5
logger:
  mode: disabled
  project: null
  entity: null
  group: null
  name: ring-alt_adam
  id: ee73a5dcf4f5
checkpoint:
  every_seconds: 60
model:
  _target_: twinstep.models.ring.RingGAN
  name: ring
  width: 4
  latent: 2
  loss: relativistic
  penalty: 0.05
  ema_decay: 0.0
  log_every: 1
data:
  _target_: twinstep.data.ring.Ring
  name: ring
  modes: 8
  std: 0.05
  batch_size: 8
optimizer:
  _target_: twinstep.optim.AlternatingAdam
  name: alt_adam
  fits:
  - game
  - gan
  - ring
  lr: 0.01
  betas:
  - 0.5
  - 0.9
  eps: 0.01
  critic_steps: 2
trainer:
  name: default
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: null
  threads: 1
experiment: null
