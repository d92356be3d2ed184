defaults:
  - default
  - _self_

name: ddp
accelerator: gpu
devices: -1 # every GPU of the node
