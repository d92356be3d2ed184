# @package optimizer
_target_: twinstep.optim.HighOrderTuner
name: ht
fits: [regression]
lr: ${oc.select:tuned.ht.lr,1.0}
beta: 0.5
mu: 1.0e-6
certified: true
