# @package _global_
# ADAM³'s Figure 1: it finds the game's equilibrium, and simultaneous Adam does not.
defaults:
  - override /data: game

data:
  replicas: 16

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: adam3,sadam
