_target_: torch.optim.lr_scheduler.CosineAnnealingLR
T_max: ${steps}
eta_min: 0.0
