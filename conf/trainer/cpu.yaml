defaults:
  - default
  - _self_

name: cpu
accelerator: cpu
