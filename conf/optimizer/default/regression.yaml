# @package optimizer
_target_: twinstep.optim.HighOrderTuner
name: ht
lr: ${oc.select:tuned.ht.lr,1.0}
beta: 0.5
mu: ${oc.select:tuned.ht.mu,1.0e-6}
certified: true
