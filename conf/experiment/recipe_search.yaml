# @package _global_
# An example of a search over GAN recipes, on digits, at half the contest's budget.
defaults:
  - override /data: digits

steps: 300
objective: digit_fid

data:
  batch_size: 32

model:
  width: 16
  ema_decay: 0.998

eval:
  every: 300
  samples: 1000
  iterate: average

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: adam3,oadam
      optimizer.lr: 5e-4,1.5e-3,4.5e-3
      model.loss: wgan_gp,relativistic
      model.penalty: 1.0,10.0
