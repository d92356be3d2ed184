# Needs the `tensorboard` extra. It writes to the run's folder tensorboard/.
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  name: tensorboard
  version: ""
  default_hp_metric: false
