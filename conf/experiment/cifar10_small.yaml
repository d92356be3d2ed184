# @package _global_
# The paper's recipe at width 32, which fits a CPU.
defaults:
  - override /data: cifar10

steps: 6000

model:
  width: 32

eval:
  every: 1500
  samples: 1000
  splits: 1
  weights: torchvision
  metrics: [score, kid]
