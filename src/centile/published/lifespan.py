"""The lifespan charts of Bethlehem et al. (2022), from the user's own copy of their FIT files."""

import re
from pathlib import Path

import numpy as np

from centile.arrays import Array
from centile.data.reference import Coding
from centile.data.regions import is_paired, region
from centile.distributions.regression import Estimates, Regression
from centile.errors import InputError, listing
from centile.io.rds import Value, read_rds
from centile.methods.preparation import Preparation
from centile.model.credit import Credit
from centile.model.submodel import Submodel
from centile.published import STUDY_PREFIX, given_stratum
from centile.terms.shapes import Levels, Powers, PowersOfLog
from centile.terms.structure import Predictor, Structure
from centile.terms.term import Term
from centile.terms.variables import AGE, AVERAGE, SEX, SITE, Factor, Numeric, Variable

VERSION = "fs_version"
UNIT = 10_000
DAYS_TO_BIRTH, DAYS_A_YEAR = 280, 365.25
BEFORE_BIRTH = {"GMV": -0.45, "WMV": -0.45, "sGMV": -0.45, "Ventricles": -0.45, "TCV": -0.45}
CREDIT = Credit(
    name="lifespan",
    about="The lifespan brain charts describe up to 77,000 people in up to 100 studies, from "
    "before birth to the age of 100. They do not allow for head size.",
    software="FreeSurfer, mostly versions 5.3 and 6, and other tools for infants",
    licence="CC BY-NC-ND 4.0",
    citations=(
        "Bethlehem RAI, Seidlitz J, White SR, et al. (2022). Brain charts for the human lifespan. "
        "Nature 604, 525-533.",
    ),
)

# The original files leave out their versions' names, which the refitted ones have.
_LATER = ("FS53", "FS6_T1", "FS6_T1T2", "FSInfant")
_VERSIONS = {
    **dict.fromkeys(["GMV", "WMV", "TCV"], ("Custom", "Custom_T1T2", *_LATER)),
    **dict.fromkeys(["meanCT2", "totalSA2", "Ventricles"], ("Custom", *_LATER)),
    "sGMV": ("Custom", "Custom_T1T2", *_LATER[:3]),
}
_KINDS = {"CT_": "thickness", "SA_": "area", "GM_": "volume", "": "volume"}


def lifespan_chart(content: bytes, path: Path, name: str | None, version: str | None) -> Submodel:
    root = read_rds(content, path)
    try:
        return _submodel(root.named()["param"], name, version)
    except InputError:
        raise
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a FIT file of the lifespan charts ({error!r}).") from None


def _submodel(param: Value, name: str | None, version: str | None) -> Submodel:
    fields = param.named()
    if fields["family"].items != ["GGalt"]:
        raise ValueError(f"its family is {fields['family'].items}")
    covariates = param.attributes["model"].named()["covariates"].named()
    own_name = covariates["Y"].items[0].removesuffix("Transformed")
    parameters = [fields[key].named() for key in ("mu", "sigma", "nu")]
    versions = _versions(param, own_name, parameters[0]["fixef"].names)
    studies, youngest = parameters[0]["ranef"].names, BEFORE_BIRTH.get(own_name, 0.0)
    variables: dict[str, Variable] = {
        AGE: Numeric(youngest, 100.0, youngest, 100.0, 30.0),
        SEX: Factor(("F", "M"), 0),
        VERSION: Factor(versions, 0),
        SITE: Factor(tuple(STUDY_PREFIX + study for study in studies), 0),
    }
    predictors, dense = zip(
        *(_predictor(p["fixef"], youngest, len(versions)) for p in parameters), strict=True
    )
    random = {k: part for k, part in enumerate(parameters) if "ranef" in part}
    structure = Structure(variables, predictors, SITE, tuple((k, None) for k in random))
    effects = [[part["ranef"].named()[study] for study in studies] for part in random.values()]
    names = [name] if name else measure_names(own_name)
    estimates = Estimates.blank(structure, len(names))
    estimates.coefficients[:] = np.concatenate([*dense, *np.nan_to_num(effects)])
    estimates.scale.spread[:] = UNIT
    estimates.group_sd[:] = [part["sigma"].items[0] for part in random.values()]
    if not np.isfinite(estimates.coefficients).all() or not np.all(estimates.group_sd > 0):
        raise ValueError("some coefficients are missing")

    code = AVERAGE if version is None else _version_code(version, versions, own_name)
    people = int(fields["N"].items[0])
    stratum = given_stratum(Regression("gg", structure, "unknown", estimates), variables, people)
    lines = (
        f"The lifespan chart of {own_name}, from Bethlehem et al. (2022), under their licence",
        "Distribution: generalised gamma, with fractional polynomials of age",
        f"With no {VERSION} column: {version or 'the average of the versions'}",
        "The chart's own uncertainty was not published. Intervals are given only at adapted sites "
        "and for the population, and cover the site's effect alone.",
    )
    fitted = tuple(names), variables, Preparation(), None, (stratum,), (SITE, VERSION)
    headers, assumed = {name: name for name in variables}, {VERSION: code, SITE: AVERAGE}
    described = "lifespan", people, headers, Coding({}, None), lines
    return Submodel(*fitted, *described, assumed=assumed, credit=CREDIT)


def _version_code(version: str, versions: tuple[str, ...], chart: str) -> int:
    """Case matters only where a chart has two spellings, as some have custom and Custom."""
    alike = [each for each in versions if each.casefold() == version.casefold()]
    if version not in versions and len(alike) != 1:
        raise InputError(
            f"{chart} has no FreeSurfer version '{version}', only {listing(versions, 9)}."
        )
    return versions.index(version if version in versions else alike[0])


def _versions(param: Value, name: str, coefficients: list[str]) -> tuple[str, ...]:
    count = 1 + sum(term.startswith(VERSION) for term in coefficients)
    if "levels" in param.attributes:
        versions = tuple(param.attributes["levels"].named()[VERSION].items)
    else:
        # Every published list of six ends alike.
        usual = ("other1", "other2", *_LATER) if count == 6 else ()
        versions = _VERSIONS.get(name, usual or tuple(f"version{k + 1}" for k in range(count)))
    if len(versions) != count:
        raise ValueError("its versions and their coefficients differ in number")
    return versions


def _predictor(fixed: Value, youngest: float, versions: int) -> tuple[Predictor, Array]:
    """The terms, and a coefficient for each of their columns."""
    given = {name: value for name, value in fixed.named().items() if not name.startswith("random(")}
    terms, coefficients = [Term(Powers(0, 0), AGE)], [given.pop("(Intercept)")]
    if "sexMale" in given:
        terms.append(Term(Levels(2), SEX))
        coefficients += [0, given.pop("sexMale")]
    if f"{VERSION}1" in given:
        effects = [given.pop(f"{VERSION}{k}") for k in range(1, versions)]
        terms.append(Term(Levels(versions), VERSION))
        coefficients += [*effects, -sum(effects)]
    if given:
        pattern = r"bfpNA\(AgeTransformed, powers = (?:c\()?([-\d., ]+)\)?\)\d?"
        (text,) = {match and match[1] for match in (re.fullmatch(pattern, name) for name in given)}
        powers = tuple(float(power) for power in (text or "").split(","))
        if len(powers) != len(given):
            raise ValueError("its powers and their coefficients differ in number")
        start, span = youngest * DAYS_A_YEAR + DAYS_TO_BIRTH, (100 - youngest) * DAYS_A_YEAR
        terms.append(Term(PowersOfLog(start, span, powers), AGE))
        coefficients += given.values()
    return Predictor(tuple(terms), np.eye(len(coefficients))), np.array(coefficients, dtype=float)


def measure_names(name: str) -> list[str]:
    """A regional chart is of one hemisphere, so it serves for each, and for their mean."""
    prefix = next(prefix for prefix in _KINDS if name.startswith(prefix))
    known = region(stem := name.removeprefix(prefix))
    if known is None or not is_paired(stem):
        return [name]
    if known.atlas == "aseg":
        return [f"{side}{known.structure}" for side in ("Left-", "Right-", "")]
    return [f"{side}{known.structure}_{_KINDS[prefix]}" for side in ("lh_", "rh_", "")]
