# @package _global_
# A task of the contest. There, `steps` is the budget of gradient evaluations.
defaults:
  - override /data: digits

steps: 600
objective: digit_fid

data:
  batch_size: 32

model:
  width: 16
  log_every: 100

eval:
  every: 100
  samples: 1000
  metrics: [score, fid]
