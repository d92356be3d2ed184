defaults:
  - default
  - _self_

name: gpu
accelerator: gpu
