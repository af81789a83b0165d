"""What samples are drawn from: known distributions at each age, and designs of who is in them."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy import stats

from centile.arrays import Array, number_list
from centile.data.dataset import make_dataset
from centile.data.selection import select_table
from centile.distributions.base import Tiled
from centile.errors import InputError, listing
from centile.io.reading import as_table
from centile.model.curves import settings
from centile.model.matching import cells_of
from centile.model.submodel import Submodel, measure_order, select
from centile.options import Schema, Scoring, Where
from centile.terms.variables import AGE, SEX, Covariates, row_count, take

BIOBANK_AGES = (45.0, 80.0)
OUTER_Z = 2.33
"""A bound that the 1st or 99th centile reaches has too many people at it for a truth."""
# Beta distributions over the age range. On 45 to 80, the first has a mean of 62 and an SD of 7.3.
SHAPES: Mapping[str, tuple[float, float]] = {
    "biobank": (2.30, 2.44),
    "uniform": (1.0, 1.0),
    "ends": (0.6, 0.6),
}


class Truth(ABC):
    """Arrays are (rows, any number of columns)."""

    ages: tuple[float, float] = BIOBANK_AGES

    @abstractmethod
    def quantile(self, z: Array, people: Covariates) -> Array: ...

    @abstractmethod
    def cdf(self, y: Array, people: Covariates) -> Array: ...


@dataclass(frozen=True)
class FunctionTruth(Truth):
    """From a function of age that gives a frozen SciPy distribution, or a mean and an SD."""

    function: Callable[[Array], Any]
    ages: tuple[float, float] = BIOBANK_AGES

    def quantile(self, z: Array, people: Covariates) -> Array:
        given = self.function(people[AGE][:, None])
        return given[0] + given[1] * z if isinstance(given, tuple) else given.ppf(special.ndtr(z))

    def cdf(self, y: Array, people: Covariates) -> Array:
        given = self.function(people[AGE][:, None])
        return special.ndtr((y - given[0]) / given[1]) if isinstance(given, tuple) else given.cdf(y)


class ModelTruth(Truth):
    """One measure of a fitted model. Covariates that the people lack are held as for curves."""

    def __init__(
        self, submodels: Sequence[Submodel], measure: str | None, at: Where | None = None
    ) -> None:
        chosen = select(submodels, measure)
        if len(chosen) > 1 or len(chosen[0][1]) > 1:
            names = listing(measure_order(submodels))
            raise InputError(f"Pick one of the model's measures with --measure: {names}.")
        self.submodel, self.position = chosen[0]
        self.measure = self.submodel.measures[self.position[0]]
        if self.submodel.statuses[self.position[0]] != "ok":
            raise InputError(f"'{self.measure}' was not fitted, so it cannot be a truth.")
        self.ages = self.submodel.age.minimum, self.submodel.age.maximum
        self.held = settings(self.submodel, at)
        if SEX in self.submodel.variables:
            self.held.setdefault(SEX, self.submodel.variables[SEX].typical)
        self.bounds = None if self.submodel.bounds is None else self.submodel.bounds[self.position]
        if self.bounds is not None:
            outer = self.quantile(np.array([-OUTER_Z, OUTER_Z]), {AGE: np.linspace(*self.ages, 20)})
            if self.bounds.step[0] or np.isin(outer, [self.bounds.low, self.bounds.high]).any():
                raise InputError(
                    f"'{self.measure}' cannot be a truth, since healthy people share its values. "
                    "A curve through a shared value has no single true centile to be judged by. "
                    "Pick a continuous measure, or check this one with `centile evaluate`."
                )

    def predict(self, people: Covariates, copies: int) -> Tiled:
        age, rows = self.submodel.age, row_count(people)
        if people[AGE].min() < age.low or people[AGE].max() > age.high:
            raise InputError(f"The model covers only the ages {age.minimum:g} to {age.maximum:g}.")
        covariates = {name: np.full(rows, value) for name, value in self.held.items()} | {**people}
        return self.submodel.predict(covariates, np.repeat(self.position, copies))

    def quantile(self, z: Array, people: Covariates) -> Array:
        return self.predict(people, z.shape[-1]).fitted_quantile(z)

    def cdf(self, y: Array, people: Covariates) -> Array:
        return np.nan_to_num(special.ndtr(self.predict(people, y.shape[-1]).fitted_z(y)))


def _curved(age: Array) -> tuple[Array, Array]:
    years = age - 65
    bend = years * special.expit(years / 10)
    return 6000 - 70 * bend + 20 * years, 200 + 5 * bend + years


def _skewed(age: Array) -> Any:
    mean, sd = _curved(age)
    return stats.gamma(9, mean - 3 * sd, sd / 3)


def _heavy_tailed(age: Array) -> Any:
    mean, sd = _curved(age)
    return stats.t(6, mean, sd * np.sqrt(4 / 6))


def _growth(age: Array) -> Any:
    median = 1500 + 2700 * -np.expm1(-age / 2.5) - 300 * special.expit((age - 15) / 2)
    return stats.lognorm(0.09, scale=median)


TRUTHS: dict[str, Truth] = {
    "linear": FunctionTruth(lambda age: (5000 - 7 * age, 300)),
    "nonlinear": FunctionTruth(_curved),
    "skewed": FunctionTruth(_skewed),
    "heavy-tailed": FunctionTruth(_heavy_tailed),
    "growth": FunctionTruth(_growth, (0.5, 20.0)),
}


@dataclass(frozen=True)
class AgeDesign:
    name: str
    span: tuple[float, float]
    people: Covariates | None = None
    """The user's people, to draw from."""

    def draw(self, n: int, rng: np.random.Generator) -> Covariates:
        if self.people is None:
            low, high = self.span
            people = {AGE: low + (high - low) * rng.beta(*SHAPES[self.name], n)}
        else:
            # Everyone is used once before anyone is used again.
            count = row_count(self.people)
            people = take(self.people, np.resize(rng.permutation(count), n))
        return take(people, np.lexsort([people[name] for name in (AGE, SEX) if name in people]))


def age_design(design: Any, truth: Truth, span: tuple[float, float] | None) -> AgeDesign:
    if span is not None and not (len(span) == 2 and span[0] < span[1]):
        raise InputError(f"An age range is a lower and a higher age, not {listing(span)}.")
    if isinstance(design, str) and design in SHAPES:
        return AgeDesign(design, span or truth.ages)
    if isinstance(design, str) and not os.path.exists(design):  # noqa: PTH110
        raise InputError(f"'{design}' is not a file, nor one of the designs {listing(SHAPES)}.")
    people: Covariates
    if not isinstance(design, str | os.PathLike | pd.DataFrame | io.IOBase):
        people = {AGE: number_list(design, "ages")}
    elif isinstance(truth, ModelTruth) and (table := as_table(design)).find(truth.measure):
        # The study's own table gives its sexes, sites and covariates too.
        (cells,) = cells_of([truth.submodel], table, Scoring(), truth.measure)
        people = take(cells.covariates, cells.status[:, 0] == 0)
    else:
        ages = make_dataset(select_table(as_table(design), Schema())).ages
        people = {AGE: ages[~np.isnan(ages)]}
    if span is not None:
        people = take(people, (people[AGE] >= span[0]) & (people[AGE] <= span[1]))
    if len(np.unique(people[AGE])) < 2:
        raise InputError("A design needs at least two different ages.")
    return AgeDesign("own", (float(people[AGE].min()), float(people[AGE].max())), people)
