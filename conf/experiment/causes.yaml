# @package _global_
# Figure 1 with each of ADAM³'s two changes to Adam alone: the running maximum, and optimism.
defaults:
  - override /data: game

data:
  replicas: 16

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: amsgrad,oadam
