"""A predictive distribution: the map between values and z. Arrays are (rows, measures).

Scores and curves both come from this one map, so they cannot disagree.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtri

from centile.arrays import Array, PerMeasure
from centile.distributions.rescaling import Rescaling
from centile.families.support import Support
from centile.parallel import Workers
from centile.terms.variables import Covariates

INTERVAL_Z = float(ndtri(0.975))


class Evaluated(NamedTuple):
    z: Array
    log_density: Array
    fitted_z: Array
    """The estimate of the value's true z, before any widening."""
    standard_error: Array


class PredictiveDistribution(ABC):
    @abstractmethod
    def fitted_z(self, y: Array) -> Array: ...

    @abstractmethod
    def fitted_quantile(self, z: Array) -> Array: ...

    @abstractmethod
    def evaluate(self, y: Array) -> Evaluated: ...

    @abstractmethod
    def standard_error(self, z: Array) -> Array:
        """Of the true z of the fitted quantile at `z`."""

    def z(self, y: Array) -> Array:
        """The score, which may be widened by the fit's own uncertainty."""
        return self.fitted_z(y)

    def quantile(self, z: Array) -> Array:
        return self.fitted_quantile(z)

    def rough_z(self, y: Array) -> Array:
        """`fitted_z` to about five digits, for the statistics of a sample."""
        return self.fitted_z(y)

    def z_within(self, y: Array, share: Array, fitted: bool = False) -> Array:
        """For a tied value, the z at this share of the way through those who have it too."""
        return self.fitted_z(y) if fitted else self.z(y)

    def band(self, z: Array) -> tuple[Array, Array]:
        """The 95% interval for the true quantile at `z`."""
        reach = INTERVAL_Z * self.standard_error(z)
        return self.fitted_quantile(z - reach), self.fitted_quantile(z + reach)


@dataclass(frozen=True)
class Transformed(PredictiveDistribution):
    """The distribution of a rising function of what `inner` describes."""

    inner: PredictiveDistribution

    @abstractmethod
    def seen(self, inner: Array) -> Array:
        """The function."""

    def fitted_quantile(self, z: Array) -> Array:
        return self.seen(self.inner.fitted_quantile(z))

    def quantile(self, z: Array) -> Array:
        return self.seen(self.inner.quantile(z))

    def standard_error(self, z: Array) -> Array:
        return self.inner.standard_error(z)

    def band(self, z: Array) -> tuple[Array, Array]:
        low, high = self.inner.band(z)
        return self.seen(low), self.seen(high)


@dataclass(frozen=True)
class Rescaled(Transformed):
    """The distribution of prepared values, seen in the original units."""

    rescaling: Rescaling

    def seen(self, inner: Array) -> Array:
        return self.rescaling.backward(inner)

    def fitted_z(self, y: Array) -> Array:
        return self.inner.fitted_z(self.rescaling.forward(y))

    def z(self, y: Array) -> Array:
        return self.inner.z(self.rescaling.forward(y))

    def evaluate(self, y: Array) -> Evaluated:
        placed = self.inner.evaluate(prepared := self.rescaling.forward(y))
        log_slope = self.rescaling.log_slope(y, prepared)
        return placed._replace(log_density=placed.log_density + log_slope)


Tiles = Callable[[Array], Iterator[tuple[slice, PredictiveDistribution]]]
"""Given some measures, yields each run of rows with its distribution: a tile of the cells."""


class Predicts(Protocol):
    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        """Set up for some rows; and how many measures to ask for at once.

        Unless `uncertain`, only `fitted_z` and `fitted_quantile` need work.
        """


class Norm(Predicts, Protocol):
    """A fitted form. It is a dataclass of plain data, which is what the model file holds."""

    @property
    def family_name(self) -> str: ...

    @property
    def support(self) -> Support: ...

    @property
    def estimates(self) -> PerMeasure: ...

    def describe(self, measure: int) -> list[str]: ...


class Strip(NamedTuple):
    """Some measures on rows that one norm covers."""

    rows: Array
    columns: slice
    tiles: Callable[[], Iterable[tuple[slice, PredictiveDistribution]]]


@dataclass(frozen=True)
class Tiled(PredictiveDistribution):
    shape: tuple[int, int]
    strips: Sequence[Strip]
    workers: Workers
    label: str

    def map(self, function: Callable[..., Sequence[Array]], outputs: int, *cells: Array) -> Array:
        """(outputs, rows, measures), from a function of a tile's distribution and its cells."""
        result = np.empty((outputs, *self.shape))
        whole = [np.broadcast_to(part, self.shape) for part in cells]

        @np.errstate(all="ignore")
        def fill(strip: Strip) -> None:
            for run, tile in strip.tiles():
                place = _as_slice(strip.rows[run]), strip.columns
                found = function(tile, *(part[place].copy() for part in whole))
                for output, numbers in zip(result, found, strict=True):
                    output[place] = numbers

        self.workers.map(fill, self.strips, self.label)
        return result

    def evaluate(self, y: Array) -> Evaluated:
        return Evaluated(*self.map(lambda tile, y: tile.evaluate(y), len(Evaluated._fields), y))

    def z(self, y: Array) -> Array:
        return self.map(lambda tile, y: [tile.z(y)], 1, y)[0]

    def drawn_z(self, y: Array, fitted: bool = False) -> Array:
        """Ties are broken at random, so that it is standard normal if the model is right."""
        shares = np.random.default_rng(0).random(self.shape)
        return self.map(lambda tile, y, u: [tile.z_within(y, u, fitted)], 1, y, shares)[0]

    def fitted_z(self, y: Array) -> Array:
        return self.map(lambda tile, y: [tile.fitted_z(y)], 1, y)[0]

    def quantile(self, z: Array) -> Array:
        return self.map(lambda tile, z: [tile.quantile(z)], 1, z)[0]

    def fitted_quantile(self, z: Array) -> Array:
        return self.map(lambda tile, z: [tile.fitted_quantile(z)], 1, z)[0]

    def standard_error(self, z: Array) -> Array:
        return self.map(lambda tile, z: [tile.standard_error(z)], 1, z)[0]

    def bands(self, centiles: Array) -> Array:
        """(value, low and high; centiles; rows; measures)"""

        def of_tile(tile: PredictiveDistribution) -> list[Array]:
            return [part for z in ndtri(centiles / 100) for part in _with_band(tile, z)]

        return self.map(of_tile, 3 * len(centiles)).reshape(-1, 3, *self.shape).swapaxes(0, 1)


def _as_slice(rows: Array) -> Array | slice:
    """If they are consecutive, since a slice is copied far quicker."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and np.all(np.diff(rows) == 1) else rows


def _with_band(tile: PredictiveDistribution, z: Array) -> tuple[Array, Array, Array]:
    value, (low, high) = tile.quantile(z), tile.band(z)
    return value, np.minimum(low, value), np.maximum(high, value)
