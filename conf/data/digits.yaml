# @package _global_
defaults:
  - override /model: gan

steps: 1500

data:
  _target_: twinstep.data.image_sets.Digits
  name: digits
  batch_size: 64
  root: null

model:
  width: 16
  latent: 32
  log_every: 50

eval:
  every: 250
  samples: 2000
  metrics: [score, fid]
