"""Every optimizer with settings that exercise all its terms, by the name of its transcription."""

from twinstep import optim

ADAM = dict(lr=0.02, betas=(0.6, 0.95), eps=1e-3)
METHODS = {
    "adam3": (
        optim.Adam3,
        dict(lr=0.02, betas=(0.6, 0.9, 0.4), eps=1e-3, beta1_decay=0.98, initial_max=0.3)
        | dict(max_decay=0.97),
    ),
    "oadagrad": (optim.OptimisticAdagrad, dict(lr=0.05, eps=1e-3)),
    "sadam": (optim.SimultaneousAdam, ADAM),
    "amsgrad": (optim.AMSGrad, ADAM),
    "oadam": (optim.OptimisticAdam, ADAM),
    "extra_adam": (optim.ExtraAdam, ADAM),
    "ht": (optim.HighOrderTuner, dict(lr=0.2, beta=0.4, mu=0.01)),
    "sgd": (optim.GradientDescent, dict(lr=0.02)),
    "nlms": (optim.NLMS, dict(lr=0.1)),
    "nesterov": (optim.Nesterov, dict(lr=0.01, momentum=0.7)),
}

FOR_GAMES = [name for name, (kind, _) in METHODS.items() if kind.players == 2]


def build(name, params, **changes):
    kind, settings = METHODS[name]
    return kind(params, **settings | changes)
