# A GAN takes one GPU if there is one. Streams and games always run on the CPU.
# Add any other argument of Lightning's Trainer as +trainer.KEY=VALUE.
name: default
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto # ddp for several ranks; a sweep needs ddp_spawn
precision: null # for a GAN: 32-true, 64-true or bf16-mixed
threads: null # by default, torch's own number
