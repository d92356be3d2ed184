# @package _global_
defaults:
  - override /model: control

steps: 16000

data:
  _target_: twinstep.data.plant.Plant
  name: control
  coefficients: # of y[t], y[t-1], u[t] and u[t-1] in y[t+1]
    - [1.5, -0.7, 1.0, 0.5]
    - [1.2, -0.5, 1.6, 0.5]
    - [1.4, -0.8, 0.7, 0.3]
  period: 4000 # steps before the next plant takes over
  set_points: [1.0, 2.0]
  hold: 1500 # steps before the next set point
  noise_std: 0.02
  limit: 10.0 # of the input
  replicas: 1

# The regressors' defaults; and for the published rules, the settings with the least rmse here.
tuned:
  default: { ht: 0.6, nlms: 0.5, rls: 0.999 }
  published: { ht: 0.6, nlms: 0.6, rls: 0.99 }
  ht: { lr: "${tuned.${model.estimator}.ht}", mu: 0.0 }
  nlms: { lr: "${tuned.${model.estimator}.nlms}" }
  rls: { forgetting: "${tuned.${model.estimator}.rls}" }
