"""What a method decides: its terms, and how one block of measures is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from centile.arrays import Array
from centile.families import Family
from centile.methods.scale import Scale
from centile.methods.screening import Groups, Outline
from centile.solver.design import Design
from centile.solver.newton import Solution
from centile.solver.pilot import Pilot
from centile.solver.smoothing import Smoothing
from centile.terms.term import Prior, TermSpec
from centile.terms.variables import Covariates, Variables


@dataclass(frozen=True)
class Request:
    """The user's options, with every column under its name in the model."""

    roles: tuple[str, ...]
    """Which of age, sex and site the table has."""
    covariates: tuple[str, ...] = ()
    family: str | None = None
    formulas: Mapping[str, Sequence[TermSpec]] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """What all the measures share."""

    covariates: Covariates
    design: Design
    smoothing: Smoothing
    pilot: Pilot
    factors: Mapping[str, Groups]


class Measures(NamedTuple):
    """A block of measures. Arrays are (rows, measures), and missing cells hold the centre."""

    y: Array
    present: Array
    outline: Outline
    suspect: Array | None
    """Cells of sites at which the measure never varies, if there are any."""


class BlockFit(NamedTuple):
    scale: Scale
    solution: Solution
    used: Array


class Method(ABC):
    name: str
    family: Family
    predictive = False
    robust = False
    """Whether it leaves out gross errors."""
    intercept_priors: Sequence[Prior | None] = (None,) * 4

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def columns(self) -> dict[str, bool]:
        """The covariates that it uses, and whether each must be taken as categories."""

    def beside_site(self) -> set[str]:
        """The covariates whose every parameter has a site term too."""
        return set(self.columns())

    @abstractmethod
    def formulas(self, covariates: Covariates, variables: Variables) -> list[list[TermSpec]]:
        """The terms of each of the family's parameters."""

    @abstractmethod
    def fit_block(self, problem: Problem, measures: Measures) -> BlockFit: ...
