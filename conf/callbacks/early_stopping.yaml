# Stops once the metric has not improved in that many checks.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: null # by default the objective
  mode: null # min or max; by default the metric's own direction
  patience: 5
  min_delta: 0.0
