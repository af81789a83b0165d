"""Bayesian regression: linear, warped and hierarchical, by evidence and Laplace's approximation."""

from collections.abc import Mapping
from dataclasses import replace

from centile.errors import InputError
from centile.families import ALL_FAMILIES, FAMILIES
from centile.methods.base import Request
from centile.methods.gamlss import Gamlss
from centile.terms.term import Prior, TermSpec
from centile.terms.variables import AGE, SEX, SITE

BY_EVIDENCE = Prior(0.5)
B_SPLINES = 7
WARP = Prior(2.0, 0)
"""Only stops a warp that the data cannot pin down from running away."""
# HBR's priors are in residual SDs for mu, and on the link scale elsewhere.
AGE_BENDS = Prior(0.2, 1.0)
SITE_SHIFT = Prior(0.4, 1.0)
SITE_SLOPE = Prior(0.15, 0.7)
SITE_SPREAD = Prior(0.1, 0.7)
SPREAD_SLOPE = Prior(0.3, 0)
SHAPE = Prior(0.3, 0)


class Blr(Gamlss):
    """The variances of the prior and of the noise maximise the evidence."""

    accepts = frozenset({"covariates", "basis"})
    family = ALL_FAMILIES["normal"]
    widening = "mean"
    unconditional = ()
    always_restricted = True

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        if self.request.basis not in (None, "linear", "spline"):
            raise InputError(f"basis must be linear or spline, not '{self.request.basis}'.")
        mu = [self.covariate_term(AGE)]
        if self.request.basis != "linear":
            mu.append(TermSpec("bs", AGE, size=B_SPLINES, prior=BY_EVIDENCE))
        others = [
            replace(s, shrink=BY_EVIDENCE) if s.kind == "column" else s for s in self.sex_and_site()
        ]
        return {"mu": mu + others}

    def covariate_term(self, name: str) -> TermSpec:
        return TermSpec("column", name, shrink=BY_EVIDENCE)


class WarpedBlr(Blr):
    family = ALL_FAMILIES["warped-normal"]
    intercept_priors = (None, None, WARP, WARP)
    in_residual_units = False


class Hbr(Gamlss):
    accepts = frozenset({"covariates", "family"})
    family = FAMILIES["normal"]
    widening = "full"
    always_restricted = True
    intercept_priors = (None, None, SHAPE, SHAPE)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if self.family.support.bounded:
            raise InputError("hbr takes the family normal, shash, shasho or shasho2.")

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        mu = [TermSpec("s", AGE, size=8, prior=AGE_BENDS)]
        sigma = [TermSpec("column", AGE, shrink=SPREAD_SLOPE)]
        mu += [TermSpec("column", SEX)] * (SEX in self.request.roles)
        if SITE in self.request.roles:
            mu.append(TermSpec("random", SITE, prior=SITE_SHIFT))
            mu.append(TermSpec("random", SITE, slope=AGE, prior=SITE_SLOPE))
            sigma.append(TermSpec("random", SITE, prior=SITE_SPREAD))
        return {"mu": mu, "sigma": sigma}
