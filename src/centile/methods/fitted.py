"""The one fitted form that methods produce."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.families import Family
from centile.methods.coverage import Coverage
from centile.methods.distributions import Distributions
from centile.methods.scale import Scale
from centile.parallel import Workers
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.terms.structure import Structure
from centile.terms.variables import Covariates


@dataclass(frozen=True)
class Estimates(PerMeasure):
    """All that a measure's distribution depends on."""

    scale: Scale
    coefficients: Array
    covariance: Covariance


@dataclass(frozen=True)
class Fits(PerMeasure):
    status: Array
    n: Array
    left_out: Array
    """How many values were present but not used."""
    deviance: Array
    edf: Array
    """For each parameter."""
    group_sd: Array
    """The SD of the group effects of each grouped parameter, on the standardised link scale."""
    typical: Array
    """The centre and the spread of the reference values, for recognising other units."""
    coverage: Coverage
    estimates: Estimates

    @classmethod
    def blank(cls, structure: Structure, m: int) -> "Fits":
        p, r, g = structure.dense_size, len(structure.grouped), structure.groups
        covariance = Covariance(
            np.zeros((m, p, p)), np.zeros((m, r * g, p)), np.zeros((m, r, r, g))
        )
        scale = Scale(np.zeros(m), np.ones(m), np.zeros(m))
        return cls(
            status=np.full(m, "ok", dtype="U24"),
            n=np.zeros(m, dtype=np.int64),
            left_out=np.zeros(m, dtype=np.int64),
            deviance=np.full(m, np.nan),
            edf=np.full((m, len(structure.predictors)), np.nan),
            group_sd=np.full((m, r), np.nan),
            typical=np.full((m, 2), np.nan),
            coverage=Coverage.everywhere(structure, m),
            estimates=Estimates(scale, np.zeros((m, structure.size)), covariance),
        )


def distributions(
    family: Family, design: Design, estimates: Estimates, predictive: bool, uncertain: bool = True
) -> Iterator[tuple[slice, Distributions]]:
    """The rows of each panel and their distributions. Plain z needs no `uncertain` parts."""
    weights = design.column_weights(estimates.coefficients)
    grid = design.covariance_grid(estimates.covariance) if uncertain else None
    for panel in design.panels:
        eta = [panel.predictor(k, weights) for k in range(len(family.links))]
        covariance = {} if grid is None else panel.quadratic_parts(grid)
        yield panel.rows, Distributions(family, estimates.scale, eta, covariance, predictive)


@dataclass(frozen=True)
class Fitted:
    family: Family
    structure: Structure
    predictive: bool
    fits: Fits

    def plain_z(self, covariates: Covariates, measures: Array, y: Array) -> Array:
        """z without the widening, which is much quicker."""
        design, estimates = Design(self.structure, covariates, False), self.fits.estimates[measures]
        tiles = distributions(self.family, design, estimates, predictive=False, uncertain=False)
        return np.concatenate([tile.fitted_z(y[rows]) for rows, tile in tiles])

    def visit(
        self,
        covariates: Covariates,
        measures: Array,
        visitor: Callable[[slice, slice, Distributions], None],
        workers: Workers,
        label: str | None = None,
    ) -> None:
        """Call `visitor(rows, positions in measures, distributions)` on every tile of cells."""
        design = Design(self.structure, covariates)

        @np.errstate(all="ignore")
        def visit_block(block: slice) -> None:
            estimates = self.fits.estimates[measures[block]]
            for rows, tile in distributions(self.family, design, estimates, self.predictive):
                visitor(rows, block, tile)

        workers.map(visit_block, design.blocks(len(measures)), label)
