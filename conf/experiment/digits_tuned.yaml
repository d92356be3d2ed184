# @package _global_
# experiment=digits with each method at its best of five rates, by final score on another seed.
defaults:
  - digits
  - _self_

optimizer:
  lr: ${tuned.best_lr.${optimizer.name}}

tuned:
  best_lr: { adam3: 5.0e-3, oadagrad: 1.5e-2 }
