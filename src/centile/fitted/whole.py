"""All that is fitted: the preparation, and a norm for everyone or for each level of a factor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.fitted.coverage import Coverage, OwnCurves
from centile.fitted.tile import Adjusted, Norm, Tile, Tiler
from centile.parallel import Workers, slices
from centile.preparation.plan import Preparation
from centile.terms.variables import Covariates, Variables, row_count, take

Visitor = Callable[[Array, slice, Tile], None]


@dataclass(frozen=True)
class Records(PerMeasure):
    """How each measure's fit went."""

    status: Array
    n: Array
    left_out: Array
    """How many values were present but not used."""
    deviance: Array
    edf: Array
    """For each of the four parameters."""
    details: Array
    """What the method chose, in words."""
    typical: Array
    """The centre and the spread of the reference values, for recognising other units."""
    coverage: Coverage


@dataclass(frozen=True)
class Stratum:
    norm: Norm
    records: Records
    own_curves: OwnCurves


@dataclass(frozen=True)
class Fitted:
    variables: Variables
    preparation: Preparation
    by: str | None
    strata: tuple[Stratum, ...]
    """One for each level of `by`."""
    averaged: tuple[str, ...]
    """The factors that can be held at AVERAGE."""

    @cached_property
    def usable(self) -> Array:
        """Whether each measure is fitted in any stratum."""
        return np.any([stratum.records.status == "ok" for stratum in self.strata], axis=0)

    @cached_property
    def typical(self) -> Array:
        sizes = np.array([stratum.records.n for stratum in self.strata])
        values = np.array([stratum.records.typical for stratum in self.strata])
        return values[sizes.argmax(axis=0), range(sizes.shape[1])]

    def split(self, covariates: Covariates) -> Iterator[tuple[Stratum, Array, Covariates]]:
        """Each stratum that has any of these rows, with their positions and covariates."""
        if self.by is None:
            yield self.strata[0], np.arange(row_count(covariates)), covariates
            return
        for level, stratum in enumerate(self.strata):
            if len(rows := np.flatnonzero(covariates[self.by] == level)):
                yield stratum, rows, take(covariates, rows)

    def visit(
        self,
        covariates: Covariates,
        measures: Array,
        visitor: Visitor,
        workers: Workers,
        label: str | None = None,
        uncertain: bool = True,
    ) -> None:
        """Call `visitor(rows, positions in measures, tile)` on every tile of cells."""

        @np.errstate(all="ignore")
        def visit_block(job: tuple[Tiler, Array, Covariates, slice]) -> None:
            tiler, rows, own, block = job
            for run, tile in tiler(measures[block]):
                if self.preparation.steps:
                    tile = Adjusted(tile, *self.preparation.affine(take(own, run), measures[block]))
                visitor(rows[run], block, tile)

        jobs = []
        for stratum, rows, own in self.split(covariates):
            tiler, size = stratum.norm.on(own, uncertain)
            jobs += [(tiler, rows, own, block) for block in slices(len(measures), size)]
        workers.map(visit_block, jobs, label)

    def plain_z(self, covariates: Covariates, measures: Array, y: Array) -> Array:
        """z without the widening, which is much quicker."""
        z = np.empty(y.shape)

        def visitor(rows: Array, block: slice, tile: Tile) -> None:
            z[rows, block] = tile.fitted_z(y[rows, block])

        self.visit(covariates, measures, visitor, Workers(), uncertain=False)
        return z
