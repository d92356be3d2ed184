# @package _global_
# The values are in default/regression.yaml, which Hydra does not allow to choose the data.
defaults:
  - default/regression
  - override /data: regression
