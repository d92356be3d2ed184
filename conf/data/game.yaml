# @package _global_
# The game of ADAM³'s Figure 1.
steps: 10000000

data:
  _target_: twinstep.data.games.QuadraticGame
  name: game
  c: 1010.0
  k: 0.01
  curvature: 1.0
  batch_size: 1
  replicas: 1

# The paper's η and β, with β₂ = 1 / (1 + c²).
tuned:
  adam3:
    lr: 0.01
    betas: [0.0, 9.802950884275184e-07, 0.1]
  adam:
    lr: 0.01
    betas: [0.0, 9.802950884275184e-07]
  oadagrad:
    lr: 0.01
