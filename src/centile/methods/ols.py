"""Ordinary least squares: straight lines, and a constant normal spread."""

from collections.abc import Mapping

import numpy as np

from centile.errors import InputError
from centile.families import FAMILIES
from centile.methods.base import Measures, Request
from centile.methods.formula_method import FormulaMethod
from centile.methods.linear import least_squares, standardised_sums
from centile.methods.regression import Problem, Solved
from centile.terms.term import TermSpec
from centile.terms.variables import AGE


class Ols(FormulaMethod):
    accepts = frozenset({"covariates", "mu", "site_effect"})
    family = FAMILIES["normal"]
    usual_site_effect = "fixed"
    kinds: tuple[str, ...] = ("column", "factor", "poly", "random")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        specs = request.formulas.get("mu", [])
        random = [spec for spec in specs if spec.kind == "random"]
        if len(random) > 1 or any(spec.kind not in self.kinds or spec.slope for spec in specs):
            raise InputError(
                f"This method takes the terms {', '.join(self.kinds)}, with one random intercept "
                "at most. For others, use gamlss."
            )

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        return {"mu": [TermSpec("column", AGE), *self.sex_and_site()]}

    def curved_term(self, name: str) -> TermSpec:
        return TermSpec("poly", name, size=3)

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        scale, sums = standardised_sums(problem, measures)
        active = np.array(problem.structure.parameter_of[: problem.structure.dense_size] == 0)
        return Solved(scale, least_squares(problem, sums, active), measures.present)
