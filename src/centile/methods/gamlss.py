"""GAMLSS: any family, with the user's terms for each parameter or those of a paper."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from centile.distributions.regression import Scale
from centile.errors import InputError
from centile.families import FAMILIES, LINKS, family_named
from centile.families.support import POSITIVE, UNIT_INTERVAL
from centile.methods.base import Measures, Request
from centile.methods.regression import FormulaMethod, Problem, Solved
from centile.solver.likelihood import fit_likelihood
from centile.solver.newton import Start
from centile.terms.formula import parse_formula
from centile.terms.term import TermSpec
from centile.terms.variables import AGE, SEX


class Gamlss(FormulaMethod):
    accepts = frozenset({"covariates", "family", "mu", "sigma", "nu", "tau", "site_effect"})
    family = FAMILIES["shasho2"]
    always_restricted = False
    in_residual_units = True

    def __init__(self, request: Request) -> None:
        self.family = family_named(request.family) if request.family else self.family
        super().__init__(request)

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        """Dinga et al.'s model 4. With a formula for mu, the rest are constant, as in R."""
        if "mu" in self.request.formulas:
            return {}
        return {"mu": [TermSpec("s", AGE), *self.sex_and_site()], "sigma": [TermSpec("s", AGE)]}

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        y, used, summary = measures.y, measures.present, measures.summary
        family, design, smoothing = self.family, problem.design, problem.smoothing
        starts, zero = design.structure.starts, np.zeros(y.shape[1])
        centre, spread = summary.centre, summary.spread
        # The pilot is fitted on the scale of mu's link, to values with a spread near 1.
        link = LINKS[family.links[0]][0]
        if family.support == UNIT_INTERVAL:
            scale, unit = Scale(zero, zero + 1, zero), spread / (centre * (1 - centre))
        elif family.support == POSITIVE:
            scale, unit = Scale(zero, centre, zero), spread / centre
        else:
            scale, unit = Scale(centre, spread, zero), zero + 1
        middle = link(scale.forward(centre))
        trend = problem.pilot.fit((link(scale.forward(y)) - middle) / unit, used, rounds=2)

        # mu's coefficients and variances start in the units of the standardised values.
        if self.in_residual_units and not family.support.bounded:
            unit = 1 / trend.spread
            scale = Scale(centre, spread / unit, zero)
        coefficients = trend.coefficients * unit[:, None]
        if family.support.bounded and family.links[0] == "identity":
            lowest = design.predict(coefficients, 0).min(axis=0)
            coefficients *= (0.9 / np.maximum(-lowest, 0.9))[:, None]
        coefficients[:, 0] += middle
        coefficients[:, starts[1]] = family.sigma_for(middle, trend.spread * unit)
        coefficients[:, starts[2:-1]] = family.shape_start
        of_mu = np.array([penalty.parameter == 0 for penalty in smoothing.penalties])
        nudge = np.where(of_mu, 2 * np.log(trend.spread * unit)[:, None], -2)
        log_variance = smoothing.centre + nudge * (smoothing.by_reml | smoothing.by_df)
        # A sigma whose smoothness is free needs REML's correction; otherwise it is R's plain ML.
        restricted = any(p.parameter == 1 and p.df is None for p in smoothing.penalties)
        restricted |= self.always_restricted
        likelihood = self.likelihood(
            problem, scale.forward(y), measures.weights.cells(used), restricted
        )
        solution = fit_likelihood(likelihood, Start(coefficients, log_variance))
        return Solved(scale, solution, used)


class Preset(Gamlss):
    accepts = frozenset({"covariates", "site_effect"})
    terms: ClassVar[Mapping[str, str]]

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        formulas = {name: parse_formula(formula) for name, formula in self.terms.items()}
        return formulas | {"mu": formulas["mu"] + self.sex_and_site()}


def _preset(family: str, **terms: str) -> type[Preset]:
    return type("Preset", (Preset,), {"family": family_named(family), "terms": terms})


class Lms(Preset):
    """Cole and Green's method: smooth L (nu), M (mu) and S (sigma), each with its df."""

    accepts = Preset.accepts | {"mu", "sigma", "nu"}
    family = family_named("bccg")
    terms: ClassVar = {"mu": "cs(age, df=4)", "sigma": "cs(age, df=2)", "nu": "cs(age, df=1)"}


class ThalamicMultivariate(Preset):
    """Young et al.: each sex has its own curves in age and in head size."""

    family = family_named("shash")
    terms: ClassVar = {"mu": "cs(age, by=sex)", "sigma": "cs(age)"}

    def covariate_term(self, name: str) -> TermSpec:
        return parse_formula(f"cs({name!r}, by=sex)")[0]

    def columns(self) -> dict[str, bool]:
        if not self.request.covariates:
            raise InputError("This model needs head size. Name it with --covariates, as in eTIV.")
        columns = super().columns()
        return {n: factor for n, factor in columns.items() if n != SEX or n in self.request.roles}


PRESETS: dict[str, type[Preset]] = {
    "lms": Lms,
    # Bozek et al.
    **{f"{name}-linear": _preset(name, mu="age") for name in ("shash", "bct")},
    **{f"{name}-mu": _preset(name, mu="cs(age)") for name in ("shash", "bct")},
    **{
        f"{name}-mu-sigma": _preset(name, mu="cs(age)", sigma="cs(age)")
        for name in ("shash", "bct")
    },
    # Dinga et al. used mgcv, whose SHASH is SHASHo2.
    "dinga-1": _preset("normal", mu="age"),
    "dinga-2": _preset("normal", mu="s(age)"),
    "dinga-3": _preset("normal", mu="s(age)", sigma="s(age)"),
    "dinga-4": _preset("shasho2", mu="s(age)", sigma="s(age)"),
    "dinga-5": _preset("shasho2", mu="s(age)", sigma="s(age)", nu="s(age)", tau="s(age)"),
    "thalamic-univariate": _preset("shash", mu="cs(age)", sigma="cs(age)"),
    "thalamic-multivariate": ThalamicMultivariate,
}
