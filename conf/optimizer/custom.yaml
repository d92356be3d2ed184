# Any torch.optim class: optimizer=custom optimizer._target_=torch.optim.SGD +optimizer.momentum=0.9
_target_: torch.optim.RMSprop
name: custom
lr: 1.0e-3
