# @package _global_
# The fast recipe on CIFAR-10, at a size for a CPU.
defaults:
  - override /data: cifar10
  - override /model: fast_gan

steps: 14000

data:
  batch_size: 8

eval:
  every: 7000
  samples: 1000
  splits: 1
  weights: torchvision
  metrics: [score, kid]
