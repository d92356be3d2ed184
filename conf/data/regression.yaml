# @package _global_
defaults:
  - override /model: regression

steps: 100000

data:
  _target_: twinstep.data.synthetic.SyntheticStream
  name: regression
  dim: 16
  regressors: white # constant, white, correlated, jumping or fading
  scale: 1.0
  correlation: 0.95 # of correlated regressors
  jump: 100.0 # how much larger jumping regressors are in every other period
  period: 1000
  noise: gaussian # gaussian, biased or heavy_tailed
  noise_std: 0.1
  bias: 0.1 # the mean of biased noise
  replicas: 1

# Steps of about equal effect on the default stream, small enough to average its noise.
tuned:
  ht: { lr: 0.1 }
  nlms: { lr: 0.1 }
  sgd: { lr: 0.006 }
  nesterov: { lr: 0.0006 }
