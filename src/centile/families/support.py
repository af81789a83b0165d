"""The values that a family can take."""

from typing import NamedTuple

import numpy as np

from centile.arrays import Array


class Support(NamedTuple):
    """An open interval."""

    low: float
    high: float
    status: str = "ok"
    """Of a measure that has many values outside it."""

    def excludes(self, y: Array) -> Array:
        """A missing value is not outside."""
        return (y <= self.low) | (y >= self.high)

    @property
    def bounded(self) -> bool:
        return self.low > -np.inf or self.high < np.inf


REAL_LINE = Support(-np.inf, np.inf)
POSITIVE = Support(0.0, np.inf, "not_positive")
UNIT_INTERVAL = Support(0.0, 1.0, "not_a_proportion")
