"""Hierarchical Bayesian regression, by a Laplace approximation.

Priors are in residual SDs for mu, and on the link scale elsewhere.
"""

from collections.abc import Mapping

from centile.errors import InputError
from centile.families import FAMILIES
from centile.methods.base import Request
from centile.methods.gamlss import Gamlss
from centile.terms.term import Prior, TermSpec
from centile.terms.variables import AGE, SEX, SITE

AGE_BENDS = Prior(0.2, 1.0)
SITE_SHIFT = Prior(0.4, 1.0)
SITE_SLOPE = Prior(0.15, 0.7)
SITE_SPREAD = Prior(0.1, 0.7)
SPREAD_SLOPE = Prior(0.3, 0)
SHAPE = Prior(0.3, 0)


class Hbr(Gamlss):
    accepts = frozenset({"covariates", "family"})
    family = FAMILIES["normal"]
    widening = "full"
    always_restricted = True
    intercept_priors = (None, None, SHAPE, SHAPE)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if self.family.positive:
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
