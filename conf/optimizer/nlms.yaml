# @package _global_
defaults:
  - override /data: regression

optimizer:
  _target_: twinstep.optim.NLMS
  name: nlms
  lr: ${oc.select:tuned.nlms.lr,1.0}
