"""Fitting methods, by name. This layer sees arrays only."""

from dataclasses import replace
from typing import Any

from centile.errors import InputError, one_of
from centile.methods.auto import Auto
from centile.methods.base import Method, Request
from centile.methods.bayesian import Blr, Hbr, WarpedBlr
from centile.methods.gamlss import PRESETS, Gamlss
from centile.methods.gpr import Gpr
from centile.methods.mfp import Mfp
from centile.methods.ols import Ols
from centile.methods.windows import FixedWindow, GaussianWindow, ShareWindow
from centile.terms.term import TermSpec
from centile.terms.variables import SITE

METHODS: dict[str, type[Method[Any]]] = {
    "auto": Auto,
    "ols": Ols,
    "mfp": Mfp,
    "gamlss": Gamlss,
    "blr": Blr,
    "wblr": WarpedBlr,
    "gpr": Gpr,
    "hbr": Hbr,
    "window-fixed": FixedWindow,
    "window-share": ShareWindow,
    "window-gaussian": GaussianWindow,
    **PRESETS,
}


def method_for(name: str | None, request: Request) -> tuple[str, Method[Any]]:
    """A family or a formula means gamlss, unless the formula has fp()."""
    fractional = any(spec.kind == "fp" for specs in request.formulas.values() for spec in specs)
    custom = request.family is not None or bool(request.formulas)
    name = (name or ("mfp" if fractional else "gamlss" if custom else "auto")).lower()
    kind = METHODS[one_of("method", name, METHODS)]
    own_family = getattr(getattr(kind, "family", None), "name", None)
    if "family" not in kind.accepts and str(request.family).lower() == own_family:
        request = replace(request, family=None)
    options = ("covariates", "family", "basis", "site_effect", "window")
    given = (option for option in options if getattr(request, option) not in (None, ()))
    for option in [*given, *request.formulas]:
        if option not in kind.accepts:
            takers = [other for other in METHODS if option in METHODS[other].accepts]
            raise InputError(f"The method '{name}' takes no {option}; {', '.join(takers[:4])} can.")
    if fractional and kind is not Mfp:
        raise InputError("fp() terms are chosen by the closed test, and need the method 'mfp'.")
    return name, kind(_with_site_effect(request))


def _with_site_effect(request: Request) -> Request:
    """A formula for mu gains the site term that was asked for, unless it has its own."""
    effect, mu = request.site_effect, request.formulas.get("mu")
    if mu is None or effect not in ("fixed", "random") or SITE not in request.roles:
        return request
    own = {"random" if spec.kind == "random" else "fixed" for spec in mu if spec.column == SITE}
    if own - {effect}:
        raise InputError(
            f"--site-effect is {effect}, but the formula for mu treats sites the other way. Leave "
            "out the option, or the term."
        )
    added = [] if own else [TermSpec("random" if effect == "random" else "column", SITE)]
    return replace(request, formulas={**request.formulas, "mu": [*mu, *added]})
