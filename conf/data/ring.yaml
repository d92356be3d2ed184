# @package _global_
defaults:
  - override /model: ring

steps: 2000

data:
  _target_: twinstep.data.ring.Ring
  name: ring
  modes: 8
  std: 0.05
  batch_size: 128

# From the contest.
tuned:
  adam3:
    lr: 0.03
  adam:
    lr: 0.01
  oadagrad:
    lr: 0.04
