# @package _global_
# cifar10_small for all of the paper's iterations.
defaults:
  - cifar10_small
  - _self_

steps: 40000

eval:
  every: 4000
