# @package _global_
# The fast recipe on CIFAR-10, at a size for a GPU and scored by the published protocol.
defaults:
  - override /data: cifar10
  - override /model: fast_gan

steps: 80000

data:
  batch_size: 64

model:
  width: 128

tuned:
  adam: { lr: 3.5e-4 }
  adam3: { lr: 3.5e-4 }

eval:
  every: 40000
  metrics: [score, kid]
