"""What the methods that fit a family and terms share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.distributions.regression import Estimates, Regression, Scale, Widening
from centile.errors import InputError
from centile.families import PARAMETERS, Family
from centile.methods.base import BlockFit, Measures, Method, Request, Setup
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.solver.likelihood import Likelihood
from centile.solver.newton import Solution
from centile.solver.pilot import Pilot
from centile.solver.sandwich import Sandwich
from centile.solver.smoothing import Smoothing
from centile.terms.groups import Groups
from centile.terms.shapes import Levels
from centile.terms.structure import Penalty, Structure, learn_structure
from centile.terms.term import Prior, TermSpec
from centile.terms.variables import AGE, SEX, SITE, Covariates, Factor, Variables
from centile.terms.weights import Clustered
from centile.threads import shared_property

Formulas = list[list[TermSpec]]

UNKNOWABLE_VARIANCE = 1e5
_TITLES = ("Location (mu)", "Spread (sigma)", "Shape (nu)", "Shape (tau)")
MIN_TO_KEEP = 5


class Solved(NamedTuple):
    scale: Scale
    solution: Solution
    used: Array
    details: Sequence[str] | str = ""
    residuals: Array | None = None


class Problem(Setup):
    """The design and the penalties."""

    def __init__(
        self, formulas: Formulas, structure: Structure, smoothing: Smoothing, covariates: Covariates
    ) -> None:
        self.formulas, self.structure, self.smoothing = formulas, structure, smoothing
        self.covariates, self.design = covariates, Design(structure, covariates)
        self.groups = self.design.groups
        self._sandwich: Sandwich | None = None
        self.min_values = int(smoothing.free.sum()) + 2
        self.block_size = self.design.fitting_block_size
        terms = [term for predictor in structure.predictors for term in predictor.terms]
        counts = [t.shape.count for t in terms if t.column == SITE and isinstance(t.shape, Levels)]
        self.fixed_sites = Groups(covariates[SITE], counts[0]) if counts else None
        self.own_curves = tuple(sorted({(t.column, t.by) for t in terms if t.by and not t.pooled}))
        split_by = {term.by for term in terms} | {name for term in terms for name in term.others}
        self.averaged = tuple({SITE, structure.group or SITE} - split_by)

    @shared_property
    def pilot(self) -> Pilot:
        return Pilot(self.design, self.smoothing)

    def sandwich(self, weights: Clustered) -> Sandwich:
        if self._sandwich is None or self._sandwich.weights is not weights:
            self._sandwich = Sandwich(self.design, weights)
        return self._sandwich


class RegressionMethod(Method[Problem]):
    weighted = True
    family: Family
    widening: Widening = "none"
    unconditional: Sequence[int] = range(4)
    intercept_priors: Sequence[Prior | None] = (None,) * 4
    problem_type = Problem

    @abstractmethod
    def formulas(self, covariates: Covariates, variables: Variables) -> Formulas:
        """The terms of each of the family's parameters."""

    @abstractmethod
    def solve(self, problem: Problem, measures: Measures) -> Solved: ...

    def structure(
        self, formulas: Formulas, covariates: Covariates, variables: Variables
    ) -> tuple[Structure, list[Penalty]]:
        return learn_structure(formulas, covariates, variables, self.intercept_priors)

    def set_up(self, covariates: Covariates, variables: Variables) -> Problem:
        formulas = [
            [
                spec if spec.by in variables else replace(spec, by=None)
                for spec in specs
                if spec.column in variables and spec.slope in (None, *variables)
            ]
            for specs in self.formulas(covariates, variables)
        ]
        structure, penalties = self.structure(formulas, covariates, variables)
        smoothing = Smoothing(structure, penalties, self.unconditional)
        return self.problem_type(formulas, structure, smoothing, covariates)

    def fit_block(self, problem: Problem, measures: Measures) -> BlockFit:
        solved = self.solve(problem, measures)
        scale, used = solved.scale, solved.used
        weights = measures.weights.cells(used)
        if scale.bend.any():
            log_slope = np.einsum("ij,ij->j", scale.log_slope(measures.y), weights)
        else:
            n = len(used) if weights is used and used.all() else weights.sum(axis=0)
            log_slope = -n * np.log(scale.spread)
        return self.recorded(problem, measures, solved, log_slope)

    def likelihood(
        self, problem: Problem, standard: Array, weights: Array, restricted: bool = False
    ) -> Likelihood:
        return Likelihood(
            self.family, problem.design, problem.smoothing, standard, weights, restricted
        )

    def recorded(
        self, problem: Problem, measures: Measures, solved: Solved, log_slope: Array
    ) -> BlockFit:
        """`log_slope` takes each measure's log likelihood to the units of the values."""
        scale, solution, used, details, residuals = solved
        first = len(problem.smoothing.penalties) - len(problem.structure.grouped)
        covariance, group_sd = solution.covariance, np.exp(solution.log_variance[:, first:] / 2)
        weights, good = measures.weights, np.flatnonzero(solution.converged)
        shown, counts = covariance[good], np.zeros((len(good), 0))
        if problem.groups is not None:
            counts = weights.people_in(problem.groups, used).T[good]
            shown = without_small_groups(shown, counts, group_sd[good])
        if isinstance(weights, Clustered) and len(good):
            fitted = self.likelihood(problem, scale.of_cells(measures.y), weights.cells(used))
            shown = problem.sandwich(weights).covariance(
                fitted.of(good), solution[good], shown, counts < MIN_TO_KEEP
            )
        covariance[good] = shown
        if problem.fixed_sites is not None and not used.all():
            lacking = solution.converged & (problem.fixed_sites.counts(used) == 0).any(axis=0)
            covariance.dense[lacking] = _without_unknowable(covariance.dense[lacking])
        precision = problem.smoothing.precision(solution.log_variance)
        precision = precision[:, : problem.structure.dense_size].astype(np.float32)
        return BlockFit(
            Estimates(scale, solution.coefficients, covariance, group_sd, precision),
            used,
            solution.log_likelihood + log_slope,
            solution.converged,
            solution.edf @ (problem.structure.parameter_of[:, None] == range(len(PARAMETERS))),
            details,
            residuals,
        )

    def blank(self, problem: Problem, measures: int) -> Estimates:
        return Estimates.blank(problem.structure, measures)

    def norm(self, problem: Problem, estimates: Estimates) -> Regression:
        return Regression(self.family.name, problem.structure, self.widening, estimates)

    def describe(self, problem: Problem, headers: Mapping[str, str]) -> list[str]:
        lines = [f"Distribution: {self.family.description}"]
        for title, specs in zip(_TITLES, problem.formulas, strict=False):
            words = _term_summary(specs, problem.structure.variables, headers)
            lines.append(f"{title}: {'; '.join(words) or 'the same for everyone'}")
        widened = ["Scores and curves allow for the fit's own uncertainty."]
        return lines + widened * (self.widening != "none")


def _without_unknowable(covariance: Array) -> Array:
    """A fixed site with no values could be anywhere, and would take the average site with it."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * (variances * (variances < UNKNOWABLE_VARIANCE))[:, None]) @ directions.mT


def _term_summary(
    specs: Sequence[TermSpec], variables: Variables, headers: Mapping[str, str]
) -> list[str]:
    def varies(name: str) -> bool:
        variable = variables[name]
        return not isinstance(variable, Factor) or len(variable.levels) > 1

    words = []
    for spec in (spec for spec in specs if varies(spec.column)):
        name = ("" if spec.log_shift is None else "log ") + headers[spec.column]
        if spec.slope:
            text = f"a random slope in {headers[spec.slope]} for each {name}"
        elif spec.kind == "random":
            text = f"a random effect of {name}"
        elif isinstance(variables[spec.column], Factor):
            text = f"an effect of {name}"
        else:
            text = {
                "s": f"a smooth curve in {name}",
                "cs": f"a cubic spline in {name} (df {spec.df})",
                "bs": f"{spec.size} B-splines in {name}, shrunk towards none",
                "fp": f"a fractional polynomial in {name} (df {spec.df})",
                "poly": f"a polynomial in {name} (degree {spec.size})",
            }.get(spec.kind, f"a straight line in {name}")
        if spec.by and varies(spec.by):
            text += f" for each {headers[spec.by]}" + (", partly shared" if spec.pool else "")
        words.append(text + (", shrunk towards none" if spec.shrink else ""))
    return words


class FormulaMethod(RegressionMethod):
    usual_site_effect = "random"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        parameters = PARAMETERS[: len(self.family.links)]
        if extra := [name for name in request.formulas if name not in parameters]:
            raise InputError(
                f"The {self.family.name} family has no {extra[0]}, only {', '.join(parameters)}."
            )
        if request.site_effect not in (None, "fixed", "random"):
            raise InputError(f"site_effect must be fixed or random, not '{request.site_effect}'.")
        self.support = self.family.support
        given = {**self.defaults(), **request.formulas}
        self._formulas = [list(given.get(name, [])) for name in parameters]
        named = {spec.column for spec in self._formulas[0]}
        self._formulas[0] += [self._shaped_term(c) for c in request.covariates if c not in named]

    @abstractmethod
    def defaults(self) -> Mapping[str, list[TermSpec]]: ...

    def covariate_term(self, name: str) -> TermSpec:
        return TermSpec("column", name)

    def curved_term(self, name: str) -> TermSpec:
        return TermSpec("s", name)

    def _shaped_term(self, name: str) -> TermSpec:
        usual, shape = self.covariate_term(name), self.request.shapes.get(name)
        if shape is None or (shape == "linear") == (usual.kind == "column"):
            return usual
        return TermSpec("column", name) if shape == "linear" else self.curved_term(name)

    def sex_and_site(self) -> list[TermSpec]:
        random = (self.request.site_effect or self.usual_site_effect) == "random"
        terms = [TermSpec("column", SEX), TermSpec("random" if random else "column", SITE)]
        return [spec for spec in terms if spec.column in self.request.roles]

    def columns(self) -> dict[str, bool]:
        columns = {AGE: False}
        for spec in (spec for specs in self._formulas for spec in specs):
            columns[spec.column] = columns.get(spec.column) or spec.kind in ("factor", "random")
            columns |= {spec.by: True} if spec.by else {}
            columns |= {spec.slope: False} if spec.slope and spec.slope not in columns else {}
        return columns

    def beside_site(self) -> set[str]:
        used = [{name for s in specs for name in (s.column, s.by)} for specs in self._formulas]
        return {name for name in self.columns() if all(SITE in u for u in used if name in u)}

    def formulas(self, covariates: Covariates, variables: Variables) -> Formulas:
        def suited(spec: TermSpec) -> TermSpec:
            # A covariate turns out to hold categories only once it is read.
            factor = isinstance(variables.get(spec.column), Factor)
            ours = spec.column in self.request.covariates and spec == self._shaped_term(spec.column)
            if spec.slope and isinstance(variables.get(spec.slope), Factor):
                raise InputError(f"slope= needs numbers, but '{spec.slope}' holds categories.")
            return replace(spec, kind="column", by=None) if factor and ours else spec

        return [[suited(spec) for spec in specs] for specs in self._formulas]


def without_small_groups(covariance: Covariance, counts: Array, group_sd: Array) -> Covariance:
    """A site's covariance terms would give away the ages and residuals of one or two people, so
    such sites get the terms of as many average people.

    `counts` is (measures, groups), and `group_sd` (measures, grouped parameters).
    """
    measure, group = np.nonzero((counts > 0) & (counts < MIN_TO_KEEP))
    if not len(measure):
        return covariance
    m, r, _, g = covariance.conditional.shape
    conditional = covariance.conditional.transpose(0, 3, 1, 2).copy()
    coupling = covariance.coupling.reshape(m, r, g, -1).swapaxes(1, 2).copy()
    prior = np.eye(r) / group_sd[:, None] ** 2
    precision = np.linalg.inv(conditional)
    share = (counts[measure, group] / counts.sum(axis=1)[measure])[:, None, None]
    information = share * (precision.sum(axis=1) - g * prior)[measure]
    conditional[measure, group] = np.linalg.inv(information + prior[measure])
    cross = share * (precision @ coupling).sum(axis=1)[measure]
    coupling[measure, group] = conditional[measure, group] @ cross
    return Covariance(
        covariance.dense,
        coupling.swapaxes(1, 2).reshape(m, r * g, -1),
        conditional.transpose(0, 2, 3, 1),
    )
