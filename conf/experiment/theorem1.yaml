# @package _global_
# ADAM³'s Theorem 1, on a milder game and within its conditions: ṽ₀ > 0, β₁ = 0 and a small η.
defaults:
  - override /data: game

steps: 1000000

data:
  c: 10.0
  replicas: 16

optimizer:
  lr: 0.1
  betas: [0.0, 0.9, 0.5]
  initial_max: 9.0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.batch_size: 1,4,16,64,256
