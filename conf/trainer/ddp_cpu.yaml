defaults:
  - default
  - _self_

name: ddp_cpu
accelerator: cpu
devices: 2
