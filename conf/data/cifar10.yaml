# @package _global_
# Width 256, our reading of the paper, on every machine. experiment=cifar10_small fits a CPU.
defaults:
  - override /model: gan

steps: 40000

data:
  _target_: twinstep.data.image_sets.Cifar10
  name: cifar10
  batch_size: 64
  root: null # for downloads; by default the user's cache folder
