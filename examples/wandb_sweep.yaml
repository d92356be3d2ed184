# ADAM³'s rate on the game of its Figure 1, tuned by wandb. From the checkout's root:
#   wandb sweep --project twinstep examples/wandb_sweep.yaml
#   wandb agent --count 20 ENTITY/twinstep/SWEEP_ID
program: train.py
method: bayes
metric:
  name: error
  goal: minimize
parameters: # any key of the command line
  optimizer.lr:
    distribution: log_uniform_values
    min: 1.0e-4
    max: 1.0e-1
  seed:
    values: [0, 1, 2]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - data=game
  - optimizer=adam3
  - steps=100000
  - ${args_no_hyphens} # Hydra takes key=value, not wandb's default --key=value
