# Data pick their model, and the model its optimizer. A tuner picks data=regression.
defaults:
  - _self_
  - scheduler: null
  - model: game
  - data: game
  - optimizer: default/${model}
  - trainer: default
  - callbacks: null
  - loggers: null
  - experiment: null
  - override hydra/job_logging: none

steps: ??? # iterations of the algorithm
seed: 0
resume: null # a run folder; or `auto`, to carry on whatever run is in this job's folder
trust: [] # modules that the resumed run may import
objective: null # the result that a sweep tunes; by default the error, the RMSE or the score

optimizer: # beside its class's own arguments
  critic_lr: null # the second player's own rate; by default optimizer.lr
  fits: false # true tries it on a kind of problem that it is not meant for

scheduler: {} # any torch scheduler: +scheduler._target_=CLASS
callbacks: {} # any Lightning callbacks: +callbacks.NAME._target_=CLASS
loggers: {} # any Lightning loggers, beside wandb: +loggers.NAME._target_=CLASS

lookahead: # Lookahead-minmax around the optimizer of a game or a GAN
  period: 0 # steps between backtracks; 0 is off
  alpha: 0.5

logger:
  mode: null # offline, online or disabled; by default WANDB_MODE, or else offline
  project: null # by default WANDB_PROJECT, or else twinstep
  entity: null
  group: null # by default the sweep or the experiment
  name: null
  tags: null # such as [baseline,wide]
  notes: null

checkpoint:
  every_seconds: 60

hydra:
  output_subdir: null # Hydra would write it before we could refuse a folder that is in use
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  job:
    name: train
  hydra_logging:
    root: { level: WARNING }
    loggers:
      hydra: { level: INFO }
      hydra_plugins: { level: INFO }
  help:
    app_name: twinstep
    template: |
      twinstep: the high-order tuner and ADAM³. Once installed, this is `twinstep-train`.

        python train.py optimizer=ht                        the tuner, on a noisy stream
        python train.py -m data=game optimizer=adam3,sadam  a sweep: ADAM³'s Figure 1
        python train.py optimizer=adam3 data=cifar10        the paper's GAN (on a CPU: experiment=cifar10_small)
        python train.py data=file data.path=F data.target=y the tuner, on your own table
        python train.py resume=RUN                          carry on a run, with the same result

      Set any value as key=value, such as steps=1000 or optimizer.lr=1e-3.
      `--cfg job --resolve` lists a run's settings, and --hydra-help Hydra's own flags.

      $APP_CONFIG_GROUPS
