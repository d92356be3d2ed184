# @package _global_
model:
  _target_: twinstep.models.gan.GAN
  name: gan
  # Each network gets those of channels, size, latent, width and classes that it names.
  generator:
    _target_: twinstep.gan.dcgan.generator
    _partial_: true
  critic:
    _target_: twinstep.gan.dcgan.critic
    _partial_: true
  classes: null # the number of labels, which both networks then get
  width: 256
  latent: 100
  loss: wgan_gp # relativistic, hinge, non_saturating, or MODULE.FUNCTION
  penalty: ${oc.select:tuned.penalty.${model.loss},0.0}
  ema_decay: 0.0
  augment: false # show the critic augmented images, as a small set needs
  sharpen: 0.0 # show it images with their fine detail made stronger
  compiled: true
  graph: false # for GPUs: compile the gradients, and replay them as a CUDA graph
  log_every: 100

tuned:
  penalty: { wgan_gp: 10.0, relativistic: 10.0 }

eval:
  every: 2000
  samples: 50000 # 0 turns scoring off
  splits: 10
  weights: tf2015 # tf2015, torchvision or a file
  metrics: [score] # any of score, fid, kid
  iterate: z # z, x or average
  half: false # run the classifier in 16 bits
