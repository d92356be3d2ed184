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
