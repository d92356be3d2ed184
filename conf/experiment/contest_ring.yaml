# @package _global_
# A task of the contest. There, `steps` is the budget of gradient evaluations.
defaults:
  - override /data: ring

steps: 1200
objective: missing_mass

model:
  log_every: 100
