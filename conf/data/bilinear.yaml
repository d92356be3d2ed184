# @package _global_
# f = θ − α + θα, without noise: simultaneous steps circle its equilibrium or spiral away.
steps: 100000

data:
  _target_: twinstep.data.games.QuadraticGame
  name: bilinear
  c: 1.0
  k: 1.0
  curvature: 0.0
  batch_size: 1
  replicas: 1

tuned:
  adam3:
    lr: 0.05
    betas: [0.0, 0.9, 0.1]
  adam:
    lr: 0.05
    betas: [0.0, 0.9]
  oadagrad:
    lr: 0.5
