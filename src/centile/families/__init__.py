"""Distribution families, by name. This layer sees arrays only."""

from centile.errors import one_of
from centile.families.base import LINKS, PARAMETERS, Derivatives, Eta, Family, Pairs
from centile.families.beta import Beta
from centile.families.box_cox import Bccg, Bcpe, Bct
from centile.families.generalised_gamma import GeneralisedGamma
from centile.families.normal import Normal
from centile.families.sinh_arcsinh import CentredShash, Shash, Shasho, Shasho2
from centile.families.warped import WarpedNormal

__all__ = [
    "ALL_FAMILIES",
    "FAMILIES",
    "LINKS",
    "PARAMETERS",
    "Derivatives",
    "Eta",
    "Family",
    "Pairs",
    "family_named",
]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Normal(),
        Shash(),
        Shasho(),
        Shasho2(),
        Bccg(),
        Bct(),
        Bcpe(),
        GeneralisedGamma(),
        Beta(),
    )
}


ALL_FAMILIES = FAMILIES | {family.name: family for family in (CentredShash(), WarpedNormal())}
"""With those that only a method of their own uses."""


def family_named(name: str) -> Family:
    key = {"no": "normal", "be": "beta"}.get(name.lower(), name.lower())
    return FAMILIES[one_of("family", key, FAMILIES)]
