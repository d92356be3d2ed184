# @package _global_
defaults:
  - override /data: regression

optimizer:
  _target_: twinstep.optim.GradientDescent
  name: sgd
  lr: ${oc.select:tuned.sgd.lr,0.01}
