_target_: twinstep.optim.schedules.Trapezoid
steps: ${steps}
warm_up: 100 # steps
fall: 0.4 # the share of the steps over which the rate falls
final: 0.1 # the share of the rate that is left
