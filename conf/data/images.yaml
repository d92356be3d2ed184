# @package _global_
defaults:
  - override /model: fast_gan

steps: 20000

data:
  _target_: twinstep.data.image_folder.ImageFolder
  name: images
  path: ??? # a folder of images
  size: 64 # a multiple of 8, from 32 to 128
  batch_size: ${oc.select:tuned.batch_size,64}
  root: null # for the decoded images and for downloads; by default the user's cache folder

model:
  width: 32

eval:
  every: 500
  samples: 0 # set it, to 2000 say, to follow FID and KID
  metrics: [fid, kid]
