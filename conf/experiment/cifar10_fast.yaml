# @package _global_
# The winner of experiment=recipe_search, for under half of cifar10_small's training time.
defaults:
  - cifar10_small
  - _self_

steps: 5000

data:
  batch_size: 32

model:
  loss: relativistic
  penalty: 1.0
  ema_decay: 0.998

eval:
  every: 1250
  iterate: average

tuned:
  adam3:
    lr: 1.5e-3
