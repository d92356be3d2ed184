# @package _global_
defaults:
  - /optimizer/oadam
