# @package _global_
defaults:
  - override /data: regression

optimizer:
  _target_: twinstep.optim.RLS
  name: rls
  forgetting: ${oc.select:tuned.rls.forgetting,0.999}
  prior: 1000.0
