# @package optimizer
defaults:
  - default/regression
