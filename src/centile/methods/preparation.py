"""What is done to values before a method sees them: fences, then head size, then ComBat."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from centile.arrays import Array, all_present
from centile.distributions.base import PredictiveDistribution, Rescaled
from centile.distributions.rescaling import Rescaling
from centile.errors import InputError, one_of
from centile.methods.base import Training
from centile.methods.combat import Combat, learn_combat
from centile.methods.screening import summarise
from centile.terms.groups import Groups
from centile.terms.variables import AGE, SITE, Covariates, Factor, row_count
from centile.terms.weights import Weights

MIN_FOR_OWN_FENCES = 10
HEAD_SIZE_RULES = ("residual", "residual-within-site", "proportion")
MIN_FOR_OWN_SLOPE = 10
COMBATS = ("combat", "combat-gam")


@dataclass(frozen=True)
class Fences:
    by: str | None
    limits: Array
    """(measures, levels of `by`, 2)"""

    def outside(self, covariates: Covariates, measures: Array | slice, y: Array) -> Array:
        level = covariates[self.by] if self.by else np.zeros(row_count(covariates), dtype=np.intp)
        low, high = self.limits[measures].transpose(2, 1, 0)
        # A site that was not in the reference has no fences.
        return ((y < low[level]) | (y > high[level])) & (level >= 0)[:, None]


def learn_fences(reach: float, by: str | None, training: Training) -> Fences:
    """A level with few people takes everyone's fences, since its own would give away its values."""
    parts, levels = [], [(rows, training.weights.take(rows)) for rows in training.strata(by)]
    for y in map(training.values, training.blocks()):
        overall, limits = _fences(y, reach, training.weights), []
        for rows, weights in levels:
            enough = weights.people(~np.isnan(level := y[rows])) >= MIN_FOR_OWN_FENCES
            limits.append(np.where(enough[:, None], _fences(level, reach, weights), overall))
        parts.append(np.stack(limits, axis=1))
    return Fences(by, np.concatenate(parts))


def _fences(y: Array, reach: float, weights: Weights) -> Array:
    lower, upper = weights.quantiles(y, [0.25, 0.75]).T
    return np.nan_to_num(
        np.column_stack([lower - reach * (upper - lower), upper + reach * (upper - lower)])
    )


@dataclass(frozen=True)
class Proportion:
    """y * (the reference's mean ICV) / ICV."""

    column: str
    mean: float

    def rescaling(self, covariates: Covariates, measures: Array) -> Rescaling:
        return Rescaling(np.zeros((1, 1)), covariates[self.column][:, None] / self.mean)


@dataclass(frozen=True)
class Residual:
    """y - slope * (ICV - mean ICV). The last slope and mean are everyone's; sites come before."""

    column: str
    means: Array
    slopes: Array
    """(measures, sites + 1)"""

    def rescaling(self, covariates: Covariates, measures: Array) -> Rescaling:
        icv = covariates[self.column]
        site = covariates[SITE] if len(self.means) > 1 else np.zeros(len(icv), dtype=np.intp)
        shift = self.slopes[measures].T[site] * (icv - self.means[site])[:, None]
        return Rescaling(shift, np.ones((1, 1)))


def learn_head_size(rule: str, column: str, training: Training) -> Proportion | Residual:
    covariates, variables, values, *_ = training
    icv, weights = covariates[column], training.weights
    worth = weights.cells(everyone := all_present(len(icv)))[:, 0]
    mean = float(np.average(icv, weights=worth))
    if rule == "proportion":
        return Proportion(column, mean)
    site = variables.get(SITE) if rule == "residual-within-site" else None
    count = len(site.levels) if isinstance(site, Factor) else 1
    groups = Groups(covariates[SITE] if site else np.zeros(len(icv), dtype=np.intp), count)
    slopes = np.concatenate(
        [_slopes(icv - mean, values(b), groups, weights) for b in training.blocks()]
    )
    own = groups.sums(icv * worth) / np.maximum(groups.sums(worth * 1.0), 1e-300)
    means = np.where(weights.people_in(groups, everyone)[:, 0] >= MIN_FOR_OWN_SLOPE, own, mean)
    keep = slice(None) if site else slice(-1, None)
    return Residual(column, np.append(means, mean)[keep], slopes[:, keep])


@np.errstate(all="ignore")
def _slopes(icv: Array, y: Array, groups: Groups, weights: Weights) -> Array:
    """A small site takes the slope pooled within all sites."""
    present = ~np.isnan(y)
    worth, y, n = (
        weights.cells(present),
        np.where(present, y, 0),
        weights.people_in(groups, present),
    )
    means = groups.sums(icv[:, None] * worth) / np.maximum(groups.counts(worth), 1e-300)
    x = icv[:, None] - means[groups.codes]
    products, squares = groups.sums(worth * x * y), groups.sums(worth * x * x)
    pooled = np.nan_to_num(products.sum(axis=0) / squares.sum(axis=0), posinf=0, neginf=0)
    slopes = np.where((n >= MIN_FOR_OWN_SLOPE) & (squares > 0), products / squares, pooled)
    return np.vstack([slopes, pooled]).T


@dataclass(frozen=True)
class Steps:
    """The steps asked for. Columns are under their names in the model."""

    outliers: float | None = None
    outliers_by: str | None = None
    head_size: str | None = None
    icv: str | None = None
    harmonize: str | None = None
    harmonize_by: str | None = None
    keep: tuple[str, ...] = ()
    """The covariates whose effects ComBat leaves in."""
    smooth: tuple[str, ...] = (AGE,)
    penalty: Array | None = None

    def __post_init__(self) -> None:
        for name, choices in (("harmonize", COMBATS), ("head_size", HEAD_SIZE_RULES)):
            if (choice := getattr(self, name)) is not None:
                one_of(f"{name} rule", choice, choices)
        if self.outliers is not None and not self.outliers > 0:
            raise InputError(f"outliers is a number of IQRs, such as 1.5, not {self.outliers}.")
        for name in ("outliers", "harmonize"):
            if getattr(self, f"{name}_by") and getattr(self, name) is None:
                raise InputError(f"{name}_by needs {name} too.")

    def columns(self) -> dict[str, bool]:
        """The covariates that it needs, and whether each must be taken as categories."""
        site = self.harmonize or self.head_size == "residual-within-site"
        factors = [self.outliers_by, self.harmonize_by, SITE if site else None]
        others = [*(self.keep if self.harmonize else []), self.icv if self.head_size else None]
        return dict.fromkeys(filter(None, others), False) | dict.fromkeys(
            filter(None, factors), True
        )

    def summary(self) -> list[str]:
        def within(by: str | None) -> str:
            return f" for each {by}" if by else ""

        fences = f"values beyond {self.outliers} IQR left out{within(self.outliers_by)}"
        head_size = f"adjusted for {self.icv} ({self.head_size})"
        combat = f"sites harmonised by {self.harmonize}{within(self.harmonize_by)}"
        steps = {fences: self.outliers, head_size: self.head_size, combat: self.harmonize}
        return [text for text, wanted in steps.items() if wanted]


@dataclass(frozen=True)
class Preparation:
    fences: Fences | None = None
    steps: tuple[Proportion | Residual | Combat, ...] = ()

    @property
    def combat(self) -> Combat | None:
        return next((step for step in self.steps if isinstance(step, Combat)), None)

    @property
    def harmonised(self) -> bool:
        return self.combat is not None

    def needs(self) -> set[str]:
        """The covariates without which a row cannot be prepared."""
        names = set()
        for step in self.steps:
            if isinstance(step, Combat):
                names |= {SITE, step.by or SITE}
            else:
                by_site = isinstance(step, Residual) and len(step.means) > 1
                names |= {step.column, SITE} if by_site else {step.column}
        return names

    def applied(self, covariates: Covariates, measures: Array, y: Array) -> Array:
        for step in self.steps:
            y = step.rescaling(covariates, measures).forward(y)
        return y

    def in_units(
        self, prepared: PredictiveDistribution, covariates: Covariates, measures: Array
    ) -> PredictiveDistribution:
        """The distribution of the values, from that of the prepared values."""
        for step in reversed(self.steps):
            prepared = Rescaled(prepared, step.rescaling(covariates, measures))
        return prepared

    def reference_values(
        self, covariates: Covariates, block: slice, y: Array
    ) -> tuple[Array, Array]:
        """Prepared values, with NaN beyond the fences, and the log of the scale taken out."""
        if self.fences is not None:
            y = np.where(self.fences.outside(covariates, block, y), np.nan, y)
        log_scale = np.zeros((1, 1))
        for step in self.steps:
            rescaling = step.rescaling(covariates, np.arange(block.start, block.stop))
            before, y = y, rescaling.forward(y)
            log_scale = log_scale - rescaling.log_slope(before, y)
        return y if self.steps else y.copy(), log_scale


class Scans(NamedTuple):
    """What a preparation is learnt on, which may have several rows for a person."""

    training: Training
    person: Array


def learn_preparation(asked: Steps, raw: Training, scans: Scans | None = None) -> Preparation:
    """Each step is learnt on the values that the earlier ones leave; on `scans`, if given."""
    raw, person = scans or (raw, np.arange(row_count(raw.covariates)))
    learnt = Preparation()

    def prepared(block: slice) -> Array:
        # A degenerate measure must not reach ComBat, which would pool it with the others.
        y = raw.values(block)
        y = np.where(summarise(y, 0).status == "ok", y, np.nan)
        return learnt.reference_values(raw.covariates, block, y)[0]

    so_far = raw._replace(values=prepared)
    if asked.outliers is not None:
        learnt = Preparation(learn_fences(asked.outliers, asked.outliers_by, so_far))
    if asked.head_size and asked.icv:
        if asked.head_size == "proportion" and not raw.covariates[asked.icv].min() > 0:
            raise InputError(f"Proportions need every '{asked.icv}' to be above zero.")
        learnt = replace(learnt, steps=(learn_head_size(asked.head_size, asked.icv, so_far),))
    if asked.harmonize:
        keep = [name for name in asked.keep if name in raw.variables]
        smooth = asked.smooth if asked.harmonize == "combat-gam" else ()
        combat = learn_combat(so_far, person, keep, smooth, asked.harmonize_by, asked.penalty)
        learnt = replace(learnt, steps=(*learnt.steps, combat))
    return learnt
