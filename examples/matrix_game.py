"""A game of your own: python train.py data=own_game data._target_=matrix_game.MatrixGame"""

import torch

from twinstep.data.games import ZeroSumGame


class MatrixGame(ZeroSumGame):
    """Each player picks a mixed strategy, and θ pays α an entry of a random matrix."""

    constraints = {"simplex": True}, {"simplex": True}

    def __init__(self, rows: int = 10, columns: int = 10, replicas: int = 1):
        super().__init__(replicas)
        self.matrix = 2 * torch.rand(rows, columns, dtype=torch.float64) - 1

    def start(self):
        return [self.matrix.new_full([size], 1 / size) for size in self.matrix.shape]

    def payoff(self, theta, alpha, s):
        return theta @ self.matrix @ alpha

    def metrics(self, theta, alpha):
        return {"duality_gap": (theta @ self.matrix).max() - (self.matrix @ alpha).min()}
