# @package _global_
# ADAM³, Adam and the two methods between them, on the bilinear game.
defaults:
  - override /data: bilinear

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: adam3,sadam,amsgrad,oadam
