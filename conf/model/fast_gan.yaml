# @package _global_
# The recipe for good pictures soon. model=gan is the paper's.
defaults:
  - gan
  - _self_
  - override /scheduler: trapezoid

model:
  name: fast_gan
  generator:
    _target_: twinstep.gan.dcgan.fast_generator
  critic:
    _target_: twinstep.gan.dcgan.fast_critic
  width: 32
  latent: 48
  sharpen: 1.5
  loss: non_saturating
  ema_decay: 0.999
  augment: null # by default, if there are fewer than 5,000 images

tuned:
  batch_size: 16
  penalty: { non_saturating: 0.2, relativistic: 0.2 }
  adam: { lr: 7.0e-4, betas: [0.0, 0.99] }
  adam3: { lr: 7.0e-4, betas: [0.0, 0.99, 0.5], max_decay: 0.995 }

eval:
  iterate: average
