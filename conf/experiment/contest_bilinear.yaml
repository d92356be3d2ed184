# @package _global_
# A task of the contest. There, `steps` is the budget of gradient evaluations.
defaults:
  - override /data: bilinear

steps: 20000
objective: error

data:
  c: 1.1 # a little noise, so that seeds differ
  replicas: 8

model:
  diagnostics: true
  logs_per_decade: 8
