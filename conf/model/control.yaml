_target_: twinstep.models.control.Control
name: control
logs_per_decade: 200
estimator: default # the regressors' learner; or published, the optimizer's rule on the raw rows
settling: 50 # steps after the start, and after each change of the plant, that count as no burst
