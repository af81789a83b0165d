"""The people that models are judged on: their subgroups, and their folds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from centile.arrays import Array, all_present
from centile.data.cells import Labels
from centile.data.dataset import Dataset
from centile.data.selection import Column, Selection
from centile.distributions.bounded import Bounds
from centile.errors import InputError
from centile.model.fitting import cell_list
from centile.terms.variables import AGE, SEX, SITE

AGE_BIN_EDGES = np.arange(10, 81, 10)
AGE_BINS = ["10 or under", *(f"{a} to {a + 10}" for a in AGE_BIN_EDGES[:-1]), "over 80"]
MAX_FOLDS = 1_000
GOLDEN = (5**0.5 - 1) / 2
Folds = int | str
"""A number, or "site" to leave out one site at a time."""


class Shown(NamedTuple):
    """The columns that z is set against, beyond age, sex and site."""

    covariates: Sequence[Column]
    head_size: Column | None

    @classmethod
    def of(cls, selection: Selection, covariates: Iterable[str]) -> Self:
        headers = [selection.table.require(name, "named as a covariate") for name in covariates]
        return cls(list(map(selection.column, headers)), selection.head_size)

    def columns(self) -> list[Column]:
        return list(filter(None, [*self.covariates, self.head_size]))


@dataclass(frozen=True)
class EvaluationSet:
    dataset: Dataset
    shown: Shown
    bounds: Bounds | None = None
    """If any values stand for intervals, every model is judged on these, in the measures' units."""

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def measures(self) -> list[str]:
        return list(self.dataset.measures)

    @cached_property
    def values(self) -> Array:
        return self.dataset.block()

    @cached_property
    def factors(self) -> dict[str, Labels]:
        ages = self.dataset.ages
        bins = Labels(np.where(np.isnan(ages), -1, np.searchsorted(AGE_BIN_EDGES, ages)), AGE_BINS)
        factors = {SITE: self.dataset.site, SEX: self.dataset.sex, AGE: bins}
        return {name: factor for name, factor in factors.items() if factor}

    @cached_property
    def predictors(self) -> Mapping[str, Array | Labels]:
        """What should not show in z; and head size, which may."""
        others = {c.header: self.dataset.covariates[c] for c in self.shown.columns()}
        return others | self.factors | {AGE: self.dataset.ages}

    @cached_property
    def independent(self) -> Array:
        """Marks the rows that tests use: a first visit each, or a plain draw of the population."""
        dataset, rows = self.dataset, np.arange(len(self))
        if dataset.weight is None and dataset.related is None:
            return np.isin(rows, np.unique(dataset.person, return_index=True)[1])
        return dataset.weights(rows).drawn(all_present(len(rows)))[:, 0]

    def sampling_weights(self, rows: Array) -> Array | None:
        return None if self.dataset.weight is None else self.dataset.weight[rows]

    def cells(self, marked: Array, reason: str) -> pd.DataFrame:
        """A list of the marked cells."""
        rows, columns = np.nonzero(marked)
        names = pd.Index(self.measures).take(columns)
        return cell_list(self.dataset, rows, names, self.values[rows, columns], reason)


def assign_folds(dataset: Dataset, folds: Folds, seed: int) -> Array:
    """Each row's fold. A person's visits stay together, and so do relatives."""
    order, strata = _lined_up(dataset, dataset.family)
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    if str(folds).lower() == SITE:
        if len(np.unique(strata[SITE])) < 3:
            raise InputError("Leaving out one site at a time needs three sites or more.")
        # A family that was scanned at two sites goes with the first.
        return np.unique(strata[SITE], return_inverse=True)[1][dataset.family]
    most = min(len(order), MAX_FOLDS)
    if not (str(folds).isdecimal() and 2 <= (count := int(folds)) <= most):
        raise InputError(f"folds must be 'site', or a number from 2 to {most:,}, not {folds}.")
    # Each run of neighbours is dealt out, one to a fold.
    deals = np.tile(np.arange(count), (-(-len(order) // count), 1))
    fold = np.empty(len(order), dtype=np.intp)
    fold[order] = np.random.default_rng(seed).permuted(deals, axis=1).ravel()[: len(order)]
    return fold[dataset.family]


def recruiting_order(dataset: Dataset, rows: Array, seed: int) -> Array:
    """One row for each person of `rows`, such that any first part is a balanced sample."""
    order, _ = _lined_up(dataset, dataset.person)
    turn = np.empty(len(order))
    turn[order] = (np.random.default_rng(seed).random() + GOLDEN * np.arange(len(order))) % 1
    people, first = np.unique(dataset.person[rows], return_index=True)
    return rows[first[np.argsort(turn[people])]]


def _lined_up(dataset: Dataset, unit: Array) -> tuple[Array, dict[str, Array]]:
    """People or families by site, sex and age at their first visit; and each one's site and sex."""
    by_age = np.argsort(dataset.ages, kind="stable")
    first = by_age[np.unique(unit[by_age], return_index=True)[1]]
    factors = {SEX: dataset.sex, SITE: dataset.site}
    strata = {name: cells.codes[first] if cells else 0 * first for name, cells in factors.items()}
    # Up the ages in one sex and down in the next, so that neighbours are always alike.
    ages = dataset.ages[first] * (-1.0) ** strata[SEX]
    return np.lexsort((ages, strata[SEX], strata[SITE])), strata
