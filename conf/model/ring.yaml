_target_: twinstep.models.ring.RingGAN
name: ring
width: 64
latent: 8
loss: relativistic # or any other loss of model=gan
penalty: 0.05
ema_decay: 0.0
log_every: 100
