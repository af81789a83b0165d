"""The GAMLSS models of the papers. Each takes the table's sex and site too, if it has them."""

from collections.abc import Mapping
from typing import ClassVar

from centile.errors import InputError
from centile.families import family_named
from centile.methods.gamlss import Gamlss
from centile.terms.formula import parse_formula
from centile.terms.term import TermSpec
from centile.terms.variables import SEX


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
