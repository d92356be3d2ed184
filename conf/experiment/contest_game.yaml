# @package _global_
# A task of the contest. There, `steps` is the budget of gradient evaluations.
defaults:
  - override /data: game

steps: 1000000
objective: error

data:
  replicas: 8

model:
  diagnostics: true
  logs_per_decade: 8
