# @package _global_
defaults:
  - override /data: regression

optimizer:
  _target_: twinstep.optim.Nesterov
  name: nesterov
  lr: ${oc.select:tuned.nesterov.lr,0.001}
  momentum: 0.9
