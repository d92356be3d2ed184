# @package _global_
# Simultaneous Adam at its usual β₂, on both games. Figure 1 sets β₂ near 1e-6.
defaults:
  - override /data: game
  - override /optimizer: sadam

data:
  replicas: 16

tuned:
  adam:
    betas: [0.0, 0.999]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: game,bilinear
