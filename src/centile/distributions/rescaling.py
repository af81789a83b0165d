"""The map from values to prepared values: a shift and a scale, which can keep values positive."""

from dataclasses import dataclass

import numpy as np

from centile.arrays import Array


@np.errstate(all="ignore")
def bent(y: Array, knee: Array) -> Array:
    """Unchanged above the knee, and logarithmic below it. A knee of 0 is none."""
    return np.where((y < knee) & (knee > 0), knee * (1 + np.log(y / knee)), y)


@np.errstate(all="ignore")
def _unbent(x: Array, knee: Array) -> Array:
    below = np.maximum(knee * np.exp(x / knee - 1), np.finfo(float).tiny)
    return np.where((x < knee) & (knee > 0), below, x)


@dataclass(frozen=True)
class Rescaling:
    """(y - shift) / scale, with arrays that broadcast to (rows, measures).

    A measure with a knee is shifted and scaled while it is `bent`, so a positive value stays
    positive, and any other stays as it is.
    """

    shift: Array
    scale: Array
    knee: Array | None = None

    def forward(self, y: Array) -> Array:
        return self._mapped(y, -self.shift, self.scale)

    def backward(self, prepared: Array) -> Array:
        return self._mapped(prepared, self.shift / self.scale, 1 / self.scale)

    def bends(self, y: Array, image: Array) -> Array:
        """Where the map between these two is no straight line."""
        if self.knee is None:
            return np.zeros((1, 1), dtype=bool)
        moves = (self.knee > 0) & ((self.shift != 0) | (self.scale != 1))
        return moves & (np.minimum(y, image) < self.knee)

    @np.errstate(all="ignore")
    def log_slope(self, y: Array, prepared: Array) -> Array:
        """Of `forward`."""
        if self.knee is None or not (bends := self.bends(y, prepared)).any():
            return -np.log(self.scale)
        ratio = np.minimum(prepared, self.knee) / np.minimum(y, self.knee)
        return np.log(np.where(bends, np.where(y > 0, ratio, self.scale), 1) / self.scale)

    def _mapped(self, y: Array, add: Array, divide: Array) -> Array:
        straight = (y + add) / divide
        if self.knee is None or not (bends := self.bends(y, straight)).any():
            return straight
        cells = np.nonzero(bends)
        y, add, divide, knee = (
            np.broadcast_to(part, straight.shape)[cells] for part in (y, add, divide, self.knee)
        )
        straight[cells] = np.where(y > 0, _unbent((bent(y, knee) + add) / divide, knee), y)
        return straight
