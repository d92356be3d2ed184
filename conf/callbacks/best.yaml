# Keeps checkpoints/best.ckpt, whenever the metric is the best so far.
best:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: null # by default the objective
  mode: null # min or max; by default the metric's own direction
  dirpath: null # by default the run's checkpoints
  filename: best
  enable_version_counter: false
