# @package _global_
defaults:
  - /optimizer/adam3
