# @package _global_
# A task of the contest, for a GPU. There, `steps` is the budget of gradient evaluations.
defaults:
  - override /data: cifar10

steps: 10000
objective: fid

model:
  width: 64
  log_every: 1000

eval:
  every: 2000
  samples: 10000
  metrics: [score, fid]
