# @package _global_
# A small stand-in for ADAM³'s Figures 2 and 3, with both methods at the paper's rate.
defaults:
  - override /data: digits

steps: 1000

eval:
  every: 200

trainer:
  threads: 1

optimizer:
  lr: 5.0e-4

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: adam3,oadagrad
      seed: 0,1,2
