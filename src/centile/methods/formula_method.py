"""Methods whose terms are written down as formulas, with a default for each parameter."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from centile.errors import InputError
from centile.families import PARAMETERS
from centile.methods.base import Request
from centile.methods.regression import Formulas, RegressionMethod
from centile.terms.term import TermSpec
from centile.terms.variables import AGE, SEX, SITE, Covariates, Factor, Variables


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
        self.positive = self.family.positive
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
