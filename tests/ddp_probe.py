import os

import torch


class Probe(torch.optim.SGD):
    """Writes down the weights and the gradients that each rank steps with."""

    def step(self, closure):
        loss = closure()
        params = [param for group in self.param_groups for param in group["params"]]
        seen = (
            [param.detach().clone() for param in params],
            [param.grad.clone() for param in params],
        )
        self.seen = [*getattr(self, "seen", []), seen]
        torch.save(self.seen, f"rank{os.environ['LOCAL_RANK']}.pt")
        super().step()
        return loss
