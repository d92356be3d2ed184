_target_: twinstep.optim.Adam3
name: adam3
lr: ${oc.select:tuned.adam3.lr,5e-4}
betas: ${oc.select:tuned.adam3.betas,${oc.create:[0.5,0.9,0.5]}}
eps: 1.0e-8
beta1_decay: 1.0
initial_max: 0.0
max_decay: ${oc.select:tuned.adam3.max_decay,1.0}
