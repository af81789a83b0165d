"""From a measure's own units to the standardised values that its family describes."""

from dataclasses import dataclass

import numpy as np

from centile.arrays import Array, PerMeasure


@dataclass(frozen=True)
class Scale(PerMeasure):
    """(warp(y) - centre) / spread, where warp(y) is asinh(bend y) / bend, or y if bend is 0.

    The warp is a log scale that also takes zeros and negative values.
    """

    centre: Array
    spread: Array
    bend: Array

    def forward(self, y: Array) -> Array:
        return (self._warped(np.arcsinh, y) - self.centre) / self.spread

    def backward(self, standard: Array) -> Array:
        return self._warped(np.sinh, standard * self.spread + self.centre)

    def log_slope(self, y: Array) -> Array:
        if not self.bend.any():
            return np.broadcast_to(-np.log(self.spread), y.shape)
        return -np.log(self.spread * np.hypot(1, self.bend * y))

    def _warped(self, function: np.ufunc, y: Array) -> Array:
        if not self.bend.any():
            return y
        bent = self.bend > 0
        return np.where(bent, function(self.bend * y) / np.where(bent, self.bend, 1), y)
