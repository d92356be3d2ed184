# @package _global_
# ADAM³'s Figures 2 and 3 at width 256, our reading of the paper. It needs a GPU.
defaults:
  - override /data: cifar10

steps: 40000

model:
  width: 256

eval:
  every: 2000
  samples: 50000
  splits: 10
  weights: tf2015
  metrics: [score, kid]
