_target_: twinstep.optim.OptimisticAdagrad
name: oadagrad
lr: ${oc.select:tuned.oadagrad.lr,5e-4}
eps: 1.0e-8
weight_decay: 0.0
