"""GAMLSS: any family, with the user's terms for each parameter."""

import numpy as np

from centile.errors import InputError
from centile.families import PARAMETERS, family_named
from centile.methods.base import BlockFit, Measures, Method, Problem, Request
from centile.methods.scale import Scale
from centile.solver.likelihood import Objective
from centile.solver.newton import maximise
from centile.terms.term import TermSpec
from centile.terms.variables import AGE, SEX, SITE, Covariates, Variables


class Gamlss(Method):
    name = "gamlss"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.family = family_named(request.family or "shasho")
        parameters = PARAMETERS[: len(self.family.links)]
        if extra := [name for name in request.formulas if name not in parameters]:
            raise InputError(
                f"The {self.family.name} family has no {extra[0]}, only {', '.join(parameters)}."
            )
        # With a formula for mu, the other parameters are constant unless given, as in R.
        given = (
            request.formulas if "mu" in request.formulas else self._usual() | {**request.formulas}
        )
        self._formulas = [list(given.get(name, [])) for name in parameters]
        named = self.columns()
        self._formulas[0] += [TermSpec("column", c) for c in request.covariates if c not in named]

    def _usual(self) -> dict[str, list[TermSpec]]:
        others = [TermSpec("column", SEX), TermSpec("random", SITE)]
        mu = [TermSpec("s", AGE), *(spec for spec in others if spec.column in self.request.roles)]
        return {"mu": mu, "sigma": [TermSpec("s", AGE)]}

    def columns(self) -> dict[str, bool]:
        columns = {AGE: False}
        for spec in (spec for specs in self._formulas for spec in specs):
            columns[spec.column] = columns.get(spec.column) or spec.kind in ("factor", "random")
            if spec.by is not None:
                columns[spec.by] = True
        return columns

    def beside_site(self) -> set[str]:
        used = [{name for s in specs for name in (s.column, s.by)} for specs in self._formulas]
        return {name for name in self.columns() if all(SITE in u for u in used if name in u)}

    def formulas(self, covariates: Covariates, variables: Variables) -> list[list[TermSpec]]:
        return self._formulas

    def fit_block(self, problem: Problem, measures: Measures) -> BlockFit:
        y, used, outline = measures.y, measures.present, measures.outline
        family, design, smoothing = self.family, problem.design, problem.smoothing
        starts, zero = design.structure.starts, np.zeros(y.shape[1])
        centre, spread = outline.centre, outline.spread
        log_link = family.links[0] == "log"
        working = np.log(y / centre) * centre if log_link else y - centre
        trend = problem.pilot.fit(working / spread, used, rounds=2)

        # mu's coefficients and variances start in the units of the standardised values.
        if family.positive:
            scale, unit = Scale(zero, centre, zero), spread / centre
        else:
            scale, unit = Scale(centre, spread * trend.spread, zero), 1 / trend.spread
        coefficients = trend.coefficients * unit[:, None]
        if family.positive and not log_link:
            lowest = design.predict(coefficients, 0).min(axis=0)
            coefficients *= (0.9 / np.maximum(-lowest, 0.9))[:, None]
            coefficients[:, 0] += 1
        coefficients[:, starts[1]] = np.log(trend.spread * unit)
        coefficients[:, starts[2:-1]] = family.shape_start
        of_mu = np.array([penalty.parameter == 0 for penalty in smoothing.penalties])
        log_variance = smoothing.centre + np.where(of_mu, 2 * coefficients[:, starts[1], None], -2)
        # A sigma whose smoothness is free needs REML's correction; otherwise it is R's plain ML.
        restricted = any(p.parameter == 1 and p.df is None for p in smoothing.penalties)
        objective = Objective(family, design, smoothing, restricted)
        solution = maximise(objective, scale.forward(y), used, coefficients, log_variance)
        return BlockFit(scale, solution, used)
