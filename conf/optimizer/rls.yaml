# @package _global_
defaults:
  - override /data: regression

optimizer:
  _target_: twinstep.optim.RLS
  name: rls
  fits: [regression, file]
  forgetting: 0.999
  prior: 1000.0
