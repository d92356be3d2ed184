_target_: twinstep.optim.AlternatingAdam
name: alt_adam
lr: ${oc.select:tuned.adam.lr,5e-4}
betas: ${oc.select:tuned.adam.betas,${oc.create:[0.5,0.9]}}
eps: 1.0e-8
critic_steps: 1
weight_decay: 0.0
