# @package _global_
model:
  _target_: twinstep.models.gan.GAN
  name: gan
  width: 256
  latent: 100
  loss: wgan_gp # or relativistic
  penalty: 10.0
  ema_decay: 0.0
  compiled: true
  graph: false # for GPUs: compile the gradients, and replay them as a CUDA graph
  log_every: 100

eval:
  every: 2000
  samples: 50000 # 0 turns scoring off
  splits: 10
  weights: tf2015 # tf2015, torchvision or a file
  metrics: [score] # any of score, fid, kid
  iterate: z # z, x or average
  half: false # run the classifier in 16 bits
