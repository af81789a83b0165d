"""A tied value's z is a range. Each use of it takes the point of that range that suits it."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.arrays import Array
from centile.distributions.bounded import Bounded, Bounds, between
from centile.families.base import HALF_LOG_2PI
from centile.model.cells import Cells, names_in_table
from centile.model.scoring import in_order
from centile.model.submodel import Submodel
from centile.parallel import Workers

# Otherwise the draws would repeat those of data that were simulated from the same seed.
_STREAM = zlib.crc32(b"ties")


def tie_breakers(shape: tuple[int, ...], *seeds: int) -> Array:
    return np.random.default_rng([_STREAM, *seeds]).random(shape)


@dataclass(frozen=True)
class ZRange:
    """The z of the two ends of each value's tie. Both are z itself where there is none."""

    low: Array
    high: Array

    @classmethod
    def of_centiles(cls, z: Array, tie_low: Array, tie_high: Array) -> ZRange:
        """Far out, centiles round to 0 or 100, and z is the better guide."""
        tied = tie_low < tie_high
        low, high = np.minimum(ndtri(tie_low / 100), z), np.maximum(ndtri(tie_high / 100), z)
        return cls(np.where(tied, low, z), np.where(tied, high, z))

    def __getitem__(self, cells: Any) -> ZRange:
        low = self.low[cells]
        return ZRange(low, low if self.high is self.low else self.high[cells])

    @property
    def tied(self) -> Array:
        return np.asarray(self.low < self.high)

    def beyond(self, low: float, high: float) -> tuple[Array, Array]:
        """A value is beyond a limit only if everyone who shares it is."""
        return self.high < low, self.low > high

    def inner(self) -> Array:
        """The least unusual z that each value can stand for."""
        return np.asarray(np.clip(0.0, self.low, self.high))

    def drawn(self, seed: int) -> ZRange:
        """With ties broken at random, so that it is standard normal if the model is right."""
        if not self.tied.any():
            return self
        z = between(self.low, self.high, tie_breakers(self.low.shape, seed))[0]
        return ZRange(z, z)

    @np.errstate(all="ignore")
    def mean(self) -> Array:
        """Unlike the midpoint, it averages zero in health at every age, whatever the ties."""
        if not (tied := self.tied).any():
            return self.low
        low, high, z = self.low[tied], self.high[tied], self.low.copy()
        log_mass = between(low, high)[1] + HALF_LOG_2PI
        mean = np.exp(-(low**2) / 2 - log_mass) - np.exp(-(high**2) / 2 - log_mass)
        z[tied] = np.clip(np.nan_to_num(mean), low, high)
        return z


def z_range(cells: Cells, workers: Workers | None = None) -> Array:
    """(low and high; rows; measures)"""
    if cells.submodel.bounds is None:
        return np.broadcast_to(cells.z(workers), (2, *cells.values.shape))
    return _where_scored(cells, Bounded.z_range, 2, workers)


def chances(cells: Cells, low: float, high: float) -> Array:
    """(under and over; rows; measures): the share of healthy people who are beyond each limit.

    With ties it is less than the limits say, and may be nothing.
    """
    if cells.submodel.bounds is None:
        return np.where(cells.status == 0, ndtr([low, -high])[:, None, None], np.nan)

    def shares(tile: Bounded, _: Array) -> list[Array]:
        under, over = (tile.z_range(tile.quantile(np.array(limit))) for limit in (low, high))
        return [ndtr(under[0]), ndtr(-over[1])]

    return _where_scored(cells, shares, 2)


def _where_scored(
    cells: Cells,
    function: Callable[..., Sequence[Array]],
    outputs: int,
    workers: Workers | None = None,
) -> Array:
    found = cells.predict(workers, "Scoring" * bool(workers)).map(function, outputs, cells.values)
    return np.where(cells.status == 0, found, np.nan)


def in_table_order(located: Sequence[Cells], submodels: Sequence[Submodel]) -> list[Cells]:
    """Their dataset's measures go back to the order that they had before being split by kind."""
    dataset = located[0].dataset
    names = in_order(pd.DataFrame({"measure": dataset.measures}), submodels)["measure"].tolist()
    if names != list(dataset.measures):
        dataset = dataset.of_measures(names)
    return [replace(cells, dataset=dataset) for cells in located]


def side_by_side(located: Sequence[Cells], parts: Iterable[Array]) -> Array:
    """One part for each of `located`, joined on the last axis in the order of their dataset."""
    names = pd.Index(names_in_table(located))
    if len(parts := list(parts)) == 1 and list(names) == list(located[0].dataset.measures):
        return parts[0]
    return np.concatenate(parts, axis=-1)[..., names.get_indexer(located[0].dataset.measures)]


def plain_bounds(measures: Sequence[str], ties: Mapping[str, Sequence[Any]]) -> Bounds | None:
    """On the measures' own scales. Each of `ties` starts with a floor, a ceiling and a step."""
    if not ties:
        return None
    bounds = Bounds.none(len(measures))
    for k, name in enumerate(measures):
        if name in ties:
            bounds.low[k], bounds.high[k], bounds.step[k] = ties[name][:3]
    return replace(bounds, least=bounds.low, most=bounds.high)
