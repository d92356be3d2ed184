# @package _global_
# Any map-style Dataset of images, or of (image, label). Add its arguments as +data.dataset.KEY=VALUE.
defaults:
  - override /model: gan

steps: 20000

data:
  _target_: twinstep.data.dataset.DatasetImages
  name: dataset
  dataset:
    _target_: ???
  batch_size: 64
  workers: 0 # processes that read batches ahead
  root: null # for Inception's weights; by default the user's cache folder

model:
  width: 32

eval:
  every: 500
  samples: 0 # set it, to 2000 say, to follow FID and KID
  metrics: [fid, kid]
