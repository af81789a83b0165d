"""Draw samples from a truth and fit them. Repetitions are the columns of one batched fit."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from centile.analysis.simulation.truths import AgeDesign, ModelTruth, Truth
from centile.arrays import Array
from centile.checkpoints import Checkpoints
from centile.data.reference import Coding, numeric_variable
from centile.data.ties import Seen
from centile.errors import InputError
from centile.methods import method_for
from centile.methods.auto import Auto
from centile.methods.base import Request, Training
from centile.methods.engine import run_method
from centile.methods.latent_scale import with_poles
from centile.methods.preparation import Steps
from centile.methods.tied import IntervalAuto
from centile.model.submodel import Submodel
from centile.model.ties import bounds_of
from centile.parallel import Workers, slices
from centile.terms.variables import AGE, AVERAGE, SEX, SITE, Covariates, Factor

OwnMethod = Callable[[Array, Array, Array, Array], ArrayLike]
"""From a sample's ages and values, and the ages and centiles wanted, to (ages, centiles)."""

CELLS_IN_A_PIECE = 1_000_000
MAX_IN_A_PIECE = 250


@dataclass(frozen=True)
class Scenario:
    name: str
    truth: Truth
    design: AgeDesign
    n: int
    repetitions: int
    centiles: Array
    seed: int
    same_ages: int
    """How many repetitions in a row share their people."""

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that tell its rows in a table from other scenarios'."""
        return {"truth": self.name, "design": self.design.name, "n": self.n}

    def rows_of(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[(table[list(self.labels)] == list(self.labels.values())).all(axis=1)]

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), self.n, *purpose])

    def people(self, repetition: int) -> Covariates:
        return self.design.draw(self.n, self._rng(0, repetition // self.same_ages))

    def values(self, people: Covariates, repetitions: range) -> Array:
        z = np.column_stack([self._rng(1, k).standard_normal(self.n) for k in repetitions])
        with np.errstate(all="ignore"):
            values = self.truth.quantile(z, people)
        if np.shape(values) != z.shape or not np.isfinite(values).all():
            raise InputError(f"The truth '{self.name}' gives no distribution at some of the ages.")
        return values

    @cached_property
    def ages(self) -> Array:
        """Whole years across the sample, or across the design if samples differ."""
        drawn = self.people(0)[AGE]
        fixed = self.same_ages >= self.repetitions
        low, high = (drawn.min(), drawn.max()) if fixed else self.design.span
        years = np.arange(np.ceil(low), high + 1e-9)
        return years if high - low >= 5 else np.linspace(low, high, 11)

    @cached_property
    def true_curves(self) -> Array:
        z = np.tile(ndtri(self.centiles / 100), (len(self.ages), 1))
        return self.truth.quantile(z, {AGE: self.ages})

    def true_centiles(self, curves: Array) -> Array:
        """In percent, for (repetitions, ages, centiles)."""
        flat = curves.swapaxes(0, 1).reshape(len(self.ages), -1)
        shares = np.where(np.isnan(flat), np.nan, self.truth.cdf(flat, {AGE: self.ages}))
        return 100 * shares.reshape(len(self.ages), len(curves), -1).swapaxes(0, 1)

    def pieces(self) -> list[range]:
        most = int(np.clip(CELLS_IN_A_PIECE // self.n, 1, MAX_IN_A_PIECE))
        return [range(self.repetitions)[run] for run in slices(self.repetitions, most)]


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    method: str
    curves: Array
    """(value, low and high; repetitions; ages; centiles), with NaN where there is no curve."""

    @cached_property
    def fitted(self) -> Array:
        return np.isfinite(self.curves[0]).any(axis=(1, 2))


def run_trials(
    scenarios: Sequence[Scenario],
    methods: dict[str, str | OwnMethod],
    workers: Workers,
    kept: Checkpoints,
) -> list[Trial]:
    def run(job: tuple[Scenario, range]) -> Array:
        scenario, repetitions = job
        curves = np.full((len(methods), 3, len(repetitions), *scenario.true_curves.shape), np.nan)
        batches = np.array(repetitions) // scenario.same_ages
        for batch in np.unique(batches):
            places = np.flatnonzero(batches == batch)
            people = scenario.people(repetitions[places[0]])
            y = scenario.values(people, repetitions[places[0] : places[-1] + 1])
            for k, method in enumerate(methods.values()):
                if isinstance(method, str):
                    held = scenario.truth.held if isinstance(scenario.truth, ModelTruth) else {}
                    inputs = (method, y, *people.values(), held, scenario.ages, scenario.centiles)
                    compute = partial(_fitted_curves, scenario, method, people, y)
                    curves[k][:, places] = kept.get(inputs, compute)["curves"]
                else:
                    curves[k][0, places] = _own_curves(scenario, method, people[AGE], y)
        return curves

    jobs = [(scenario, run) for scenario in scenarios for run in scenario.pieces()]
    done = workers.map(run, jobs, "Simulating", long=True)
    trials: list[Trial] = []
    for scenario in scenarios:
        pieces = [curves for job, curves in zip(jobs, done, strict=True) if job[0] is scenario]
        trials += map(
            partial(Trial, scenario), methods, np.concatenate(pieces, axis=2), strict=True
        )
    return trials


def _fitted_curves(scenario: Scenario, name: str, people: Covariates, y: Array) -> dict[str, Array]:
    truth = scenario.truth
    known = truth.submodel.variables if isinstance(truth, ModelTruth) else {}
    factors = {column: each for column, each in known.items() if isinstance(each, Factor)}
    variables = {c: factors.get(c) or numeric_variable(x, c == AGE) for c, x in people.items()}
    roles = tuple(role for role in (AGE, SEX, SITE) if role in people)
    others = () if name.startswith("window") else tuple(c for c in people if c not in roles)
    method = method_for(name, Request(roles, others))[1]
    count = y.shape[1]
    training = Training(people, variables, lambda block: np.ascontiguousarray(y[:, block]), count)
    if isinstance(truth, ModelTruth) and truth.bounds is not None and type(method) is Auto:
        bounds = bounds_of([Seen(truth.bounds.low[0], truth.bounds.high[0])] * count)
        method = IntervalAuto(method.request)
        training = training._replace(bounds=with_poles(bounds, training))
    fit = run_method(method, Steps(), method.by, training, Workers())
    fitted = ("",) * count, variables, fit.preparation, method.by, fit.strata, fit.averaged
    submodel = Submodel(*fitted, name, len(y), {}, Coding({}, None), (), bounds=training.bounds)

    age = submodel.age
    inside = np.flatnonzero((scenario.ages >= age.low) & (scenario.ages <= age.high))
    grid = {AGE: scenario.ages[inside]}
    for column in people.keys() - {AGE}:
        assert isinstance(truth, ModelTruth)
        held = truth.held[column]
        known_code = held != AVERAGE or column in fit.averaged
        grid[column] = np.full(len(inside), held if known_code else 0)
    curves = np.full((3, y.shape[1], *scenario.true_curves.shape), np.nan)
    if len(inside):
        bands = submodel.predict(grid, np.arange(count)).bands(scenario.centiles)
        curves[:, :, inside] = bands.transpose(0, 3, 2, 1)
    curves[:, submodel.statuses != "ok"] = np.nan
    return {"curves": curves}


def _own_curves(scenario: Scenario, method: OwnMethod, ages: Array, y: Array) -> Array:
    """A fit that raises an arithmetic or value error counts as failed."""
    curves = np.full((y.shape[1], *scenario.true_curves.shape), np.nan)
    for repetition, values in enumerate(y.T):
        try:
            given = method(*map(np.copy, (ages, values, scenario.ages, scenario.centiles)))
        except ArithmeticError, ValueError, RuntimeError:
            continue
        if np.shape(given) != curves.shape[1:]:
            raise InputError(
                f"A method must return ages by centiles, {curves.shape[1:]}, not {np.shape(given)}."
            )
        curves[repetition] = given
    return curves
