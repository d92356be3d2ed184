# @package _global_
# A subclass of twinstep.data.games.ZeroSumGame. Add its arguments as +data.KEY=VALUE.
steps: 5000

data:
  _target_: ???
  name: own_game
  replicas: 1

# Momentum sends a game that mostly rotates, as matrix games and Lagrangians do, off its equilibrium.
tuned:
  adam3:
    lr: 0.03
    betas: [0.0, 0.9, 0.5]
  adam:
    lr: 0.01
    betas: [0.0, 0.9]
  oadagrad:
    lr: 0.3
