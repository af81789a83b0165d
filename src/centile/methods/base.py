"""What a method is: the columns that it uses, how it fits a block of measures, and its result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from centile.arrays import UNKNOWN, Array, PerMeasure
from centile.distributions.base import Norm
from centile.distributions.bounded import Bounds
from centile.families.support import REAL_LINE
from centile.methods.coverage import Coverage, OwnCurves
from centile.methods.screening import MeasureSummary
from centile.parallel import slices
from centile.terms.term import TermSpec
from centile.terms.variables import Covariates, Variables, levels_of, row_count
from centile.terms.weights import EQUAL, Weights


@dataclass(frozen=True)
class Request:
    """The user's options, with every column under its name in the model."""

    roles: tuple[str, ...]
    """Which of age, sex and site are there to model."""
    covariates: tuple[str, ...] = ()
    shapes: Mapping[str, str] = field(default_factory=dict)
    """linear or curved, for covariates that are not to have the method's usual shape."""
    family: str | None = None
    formulas: Mapping[str, Sequence[TermSpec]] = field(default_factory=dict)
    basis: str | None = None
    site_effect: str | None = None
    window: float | None = None
    rmse: bool = False
    """Whether sigma is the training RMSE, with no allowance for the degrees of freedom."""
    curves_by: str | None = None
    """A factor whose levels each get their own fractional polynomials."""


class Training(NamedTuple):
    """The reference as methods see it: numbers, with no IDs and no headers."""

    covariates: Covariates
    variables: Variables
    values: Callable[[slice], Array]
    """Gives a run of measures as a fresh (rows, measures) array, with NaN for missing cells."""
    measures: int
    bounds: Bounds | None = None
    """If given, a method gets each value as a latent interval, on a last axis of two."""
    refused: Array | None = None
    """Marks the measures that have too many ties for the method."""
    weights: Weights = EQUAL

    def blocks(self) -> Sequence[slice]:
        return slices(self.measures, max(200_000 // row_count(self.covariates), 4))

    def strata(self, by: str | None) -> list[Array]:
        """The rows of each level of a factor, or else all of them."""
        codes = self.covariates[by] if by else np.zeros(row_count(self.covariates))
        return [np.flatnonzero(codes == k) for k in range(len(levels_of(self.variables, by)) or 1)]


class Measures(NamedTuple):
    """A block of measures. Arrays are (rows, measures), and missing cells hold the centre."""

    y: Array
    present: Array
    summary: MeasureSummary
    suspect: Array | None
    """Cells of sites at which the measure never varies, if there are any."""
    weights: Weights = EQUAL


class BlockFit(NamedTuple):
    estimates: Any
    """A PerMeasure record, of the kind that the method's norm holds."""
    used: Array
    log_likelihood: Array
    converged: Array
    edf: Array
    """(measures, 4)"""
    details: Sequence[str] | str = ""
    residuals: Array | None = None
    """(y - mu) / sigma, from a method that wants lumps looked for, and 0 where it says nothing."""


@dataclass(frozen=True)
class FitStatistics(PerMeasure):
    """How each measure's fit went."""

    status: Array
    n: Array
    """How many people had a value that was used."""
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
    floor: Array = UNKNOWN
    """The 2nd centile as a share of the centre, roughly: 0 if a zero may be real, and -1 if a
    negative value may."""
    explained: Array = UNKNOWN
    """The share of the variance that the covariates explain."""
    failed: Array = UNKNOWN
    """Whether the fit failed each of `self_check.CHECKS`."""
    set_aside: Array = UNKNOWN
    """How many of the values were left out by a rule, and not as outliers from the fit."""
    scans: Array = UNKNOWN
    """How many values were used."""

    def in_people(self, values: Array) -> Array:
        """What so many of each measure's values are worth, at its usual number of visits."""
        if not self.scans.size:
            return values
        return np.rint(values * np.maximum(self.n, 1) / np.maximum(self.scans, 1)).astype(np.intp)


@dataclass(frozen=True)
class Stratum:
    norm: Norm
    statistics: FitStatistics
    own_curves: OwnCurves


class Setup:
    """What a method works out once for a group of people, and all of their measures share."""

    min_values: int = 0
    """A measure needs at least this many."""
    block_size: int
    work: int = 0
    """The cost of one measure in cells, if it holds the GIL and so needs processes."""
    own_curves: OwnCurves = ()
    averaged: tuple[str, ...] = ()


class Method[ItsSetup: Setup](ABC):
    accepts: ClassVar[frozenset[str]] = frozenset({"covariates"})
    """The options of Request, and the formulas, that mean something to it."""
    robust = False
    """Whether it leaves out gross errors, and gives no scores where it fails its own check."""
    weighted = False
    """Whether it takes weights. If not, it is given one visit of each person."""
    support = REAL_LINE
    """The values that it takes."""
    by: str | None = None
    """A factor whose levels it can only fit apart."""

    def __init__(self, request: Request) -> None:
        self.request = request

    def columns(self) -> dict[str, bool]:
        """The covariates that it uses, and whether each must be taken as categories."""
        return dict.fromkeys([*self.request.roles, *self.request.covariates], False)

    def beside_site(self) -> set[str]:
        """The covariates that only ever appear together with a site term."""
        return set(self.columns())

    @abstractmethod
    def set_up(self, covariates: Covariates, variables: Variables) -> ItsSetup:
        """A variable that is absent, such as the one that the people are split by, is skipped."""

    @abstractmethod
    def fit_block(self, setup: ItsSetup, measures: Measures) -> BlockFit: ...

    @abstractmethod
    def blank(self, setup: ItsSetup, measures: int) -> Any:
        """The estimates of measures that were not fitted."""

    @abstractmethod
    def norm(self, setup: ItsSetup, estimates: Any) -> Norm: ...

    @abstractmethod
    def describe(self, setup: ItsSetup, headers: Mapping[str, str]) -> list[str]:
        """What is fitted, in lines of plain words."""
