"""The PCN brain charts of Rutherford et al. (2022), from the user's own copy of their zip files.

Each measure is a Bayesian linear regression of w = sinh(b asinh(y) - nu). Its design has 1, age,
sex, an indicator for each site in sorted order, and cubic B-splines of age.
"""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from centile.arrays import Array
from centile.data.reference import Coding
from centile.data.regions import is_lesion, region
from centile.data.table import THICKEST
from centile.data.totals import DK_MEAN
from centile.distributions.regression import Estimates, Regression
from centile.errors import InputError, counted, listing
from centile.io.files import as_utf8
from centile.io.pickles import opened_zip, read_pickle
from centile.methods.preparation import Preparation
from centile.model.credit import Credit
from centile.model.submodel import Submodel
from centile.model.summary import failure_notes
from centile.notes import warn
from centile.published import STUDY_PREFIX, given_stratum
from centile.terms.shapes import Levels, Spline
from centile.terms.structure import Predictor, Structure
from centile.terms.term import Term
from centile.terms.variables import AGE, AVERAGE, SEX, SITE, Factor, Numeric, Variable

CREDIT = Credit(
    name="pcn",
    about="The PCN brain charts describe up to 58,800 people, from early childhood to old age. "
    "Over half are from UK Biobank, and about a fifth are children of 9 or 10. They do not allow "
    "for head size.",
    software="FreeSurfer, mostly version 6",
    licence="GPL-3.0",
    citations=(
        "Rutherford S, Fraza C, Dinga R, et al. (2022). Charting brain growth and aging at high "
        "spatial precision. eLife 11, e72904.",
    ),
)
SITE_LISTS = "site_ids*.txt"
FIT, SUMMARY = "NM_0_0_estimate.pkl", "meta_data.md"
CLASSES = ("NormBLR", "BLR", "WarpSinArcsinh")

FIRST_KNOT, LAST_KNOT, SPLINE = -5.0, 110.0, Spline((0.25, 0.5, 0.75))
ONE, YEARS, MALE, SITES, CURVE = 0, 1, 2, slice(3, -7), slice(-7, None)
NOT_SITES, DENSE = 10, 8
"""The design's other columns, and how many of them differ: the splines span 1 and age."""
TYPICAL_AGE = 30.0
MAX_SHIFT, MAX_STRETCH = 0.25, 1.5
"""How far a fit's mean, in SDs, and its SD, as a ratio, may be from those of its own people."""

_AGES = np.linspace(FIRST_KNOT, LAST_KNOT, 24)
_POWERS = np.linalg.lstsq(
    SPLINE.basis(np.linspace(0, 1, len(_AGES))).matrix().toarray(), np.vander(_AGES, 3, True)
)[0]
"""(splines, 3): the coefficients that make 1, age and its square."""
_RENAMED = {"Mean_Thickness": DK_MEAN}
"""It is the mean of the 68 regions, and would pass for FreeSurfer's mean over the surface."""


class _Fit(NamedTuple):
    coefficients: Array
    precision: Array
    gram: Array
    """X'X, which holds the sums of the reference's sexes and ages at each site."""
    noise: float
    nu: float
    b: float
    people: int
    mean: float
    sd: float
    """This and the mean are of the reference's own values."""


def is_pcn(content: bytes, path: Path) -> bool:
    """A workbook is a zip too."""
    return path.suffix.lower() == ".zip" or (content.startswith(b"PK") and FIT.encode() in content)


def site_list(content: bytes, path: Path) -> tuple[str, ...]:
    """In the order of the design's columns. Empty for a table, which has several cells a line."""
    lines = as_utf8(content, path).decode("utf-8-sig").splitlines()
    names = list(filter(None, (line.strip().strip('"') for line in lines)))
    return () if any(re.split(r"[\s,;]+", name)[3:] for name in names) else tuple(sorted(names))


def pcn_charts(content: bytes, path: Path, lists: Mapping[Path, tuple[str, ...]]) -> Submodel:
    """Its list of sites is the one of the right length."""
    archive = opened_zip(content, str(path))
    files = sorted(
        file for file in map(PurePosixPath, archive.namelist()) if file.match(f"*/*/{FIT}")
    )
    if not files:
        raise InputError(
            f"{path} is not a set of PCN brain charts: it has no MEASURE/Models/{FIT}."
        )
    fits = [_read(archive, file) for file in files]
    if len(sizes := {len(fit.coefficients) - NOT_SITES for fit in fits}) > 1:
        raise InputError(f"The charts in {path} differ in their sites. Zip each set by itself.")
    names = [_name(file, fit.mean) for file, fit in zip(files, fits, strict=True)]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{path} has more than one chart of {listing(twice)}.")
    submodel = _submodel(names, fits, _sites(path, sizes.pop(), lists), path)
    for note in failure_notes(submodel):
        warn("not_fitted", note)
    return submodel


def _sites(path: Path, count: int, lists: Mapping[Path, tuple[str, ...]]) -> tuple[str, ...]:
    fitting = {sites: file for file, sites in lists.items() if len(sites) == len({*sites}) == count}
    if len(fitting) > 1:
        raise InputError(
            f"The sites of {path} could be those of {listing(fitting.values())}. Import it with "
            "just its own list."
        )
    if not fitting:
        others = listing(f"{file} names {len({*sites})}" for file, sites in lists.items())
        raise InputError(
            f"{path} needs the list of its {counted(count, 'site')}, one a line"
            + f", but {others}" * bool(lists)
            + f". Name its {SITE_LISTS} file too, or put that in the same folder."
        )
    return next(iter(fitting))


@np.errstate(all="ignore")
def _read(archive: zipfile.ZipFile, file: PurePosixPath) -> _Fit:
    place = f"{file} in {archive.filename}"
    try:
        blr = read_pickle(archive, str(file), CLASSES).blr
        summary = read_pickle(archive, str(file.with_name(SUMMARY)))
        if type(blr.warp).__name__ != CLASSES[-1] or not blr.warp_reparam:
            raise ValueError("it has another warp")
        if any(summary[key] not in (None, "None") for key in ("inscaler", "outscaler")):
            raise ValueError("its data were rescaled")
        log_precision, skew, log_b, _ = np.asarray(blr.hyp, float)
        coefficients, precision = np.asarray(blr.m, float), np.asarray(blr.A, float)
        if len(coefficients) <= NOT_SITES or precision.shape != coefficients.shape * 2:
            raise ValueError("it has another design")
        b, noise = np.exp(log_b), np.exp(log_b - log_precision / 2)
        # The stored prior is a step of the optimiser away from the one that is in the precision.
        prior = precision[ONE, ONE] - precision[ONE, SITES].sum()
        gram = (precision - prior * np.eye(len(precision))) * noise**2
        # The files do not describe their design, but these sums agree only if it is the usual one.
        sums = np.array([gram[SITES].sum(axis=0), *_POWERS[:, :2].T @ gram[CURVE]])
        if np.any(np.abs(sums - gram[[ONE, ONE, YEARS]]) > 1e-6 * gram[YEARS, YEARS] / LAST_KNOT):
            raise ValueError("it has another design")
        mean, sd = (np.asarray(summary[key][0], float).item() for key in ("mean_resp", "std_resp"))
        return _Fit(coefficients, precision, gram, noise, -b * skew, b, int(blr.N), mean, sd)
    except InputError:
        raise
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{place} is not a PCN brain chart that centile knows ({error})."
        ) from None


def _name(file: PurePosixPath, mean: float) -> str:
    """DK thickness and DK area share names such as L_cuneus. Their size and set tell them apart."""
    *folders, name, _, _ = file.parts
    known, of_areas = region(name), "sa" in re.split(r"[\W_]", " ".join(folders).lower())
    kind = "area" if of_areas else "thickness" if mean < THICKEST else None
    if known is None or known.kind or not known.side or not kind:
        return _RENAMED.get(name, name)
    return f"{known.side[0]}h_{known.structure}_{kind}"


@np.errstate(all="ignore")
def _status(name: str, fit: _Fit) -> str:
    """A fit that went astray no longer gives back the mean and SD of its own people."""
    if is_lesion(name):  # The fit left out the people with none, who would score a z of -4.
        return "not_positive"
    if (
        not all(np.isfinite(part).all() for part in fit)
        or np.linalg.eigvalsh(fit.precision)[0] <= 0
    ):
        return "not_converged"
    centre = fit.gram[ONE] @ fit.coefficients / fit.people
    explained = fit.coefficients @ fit.gram @ fit.coefficients / fit.people - centre**2
    warped = centre + np.sqrt(explained + fit.noise**2) * ndtri(np.arange(0.5, 1000) / 1000)
    values = np.sinh((np.arcsinh(warped) + fit.nu) / fit.b)
    near = abs(values.mean() - fit.mean) < MAX_SHIFT * fit.sd
    return "ok" if near and 1 / MAX_STRETCH < values.std() / fit.sd < MAX_STRETCH else "poor_fit"


def _ages(gram: Array) -> tuple[float, float]:
    """The ends of the youngest and the oldest site, were their ages evenly spread.

    The files give no range, only moments. A site of both children and old people is far from even,
    so the two sites are chosen by what lies one SD from their means.
    """
    people, total, squares = (gram[SITES, CURVE] @ _POWERS).T
    mean, square = (part[people > 0.5] / people[people > 0.5] for part in (total, squares))
    sd = np.sqrt(np.maximum(square - mean**2, 0))
    young, old = np.argmin(mean - sd), np.argmax(mean + sd)
    ends = np.round([mean[young] - np.sqrt(3) * sd[young], mean[old] + np.sqrt(3) * sd[old]])
    return max(float(ends[0]), 0.0), min(float(ends[1]), LAST_KNOT)


def _fill(estimates: Estimates, k: int, fit: _Fit) -> None:
    """One measure, with its sites' effects measured from their mean, which is not zero."""
    design = np.eye(len(fit.coefficients))
    seen = np.diag(fit.gram)[SITES] > 0.5
    average = seen @ design[SITES] / seen.sum()
    curve = design[CURVE] + _POWERS[:, :2] @ [design[ONE] + average, design[YEARS]]
    # The family's warp is w, shifted and scaled to pass through 0 with slope 1.
    slope = fit.b * np.cosh(fit.nu)
    change = np.vstack([curve, design[MALE], design[SITES] - average]) / slope
    dense, effects = np.split(change @ fit.coefficients, [DENSE])
    dense[: len(curve)] += np.sinh(fit.nu) / slope
    shape = np.log(fit.noise / slope), fit.nu, np.log(fit.b)
    estimates.coefficients[k] = np.concatenate([dense, shape, effects])

    # A score needs the covariance of one site's effect with the curve, never with another site.
    whole = change @ np.linalg.solve(fit.precision, change.T)
    cross, variances = whole[:DENSE, DENSE:], np.diag(whole)[DENSE:]
    regression = np.linalg.solve(whole[:DENSE, :DENSE], cross)
    estimates.covariance.dense[k, :DENSE, :DENSE] = whole[:DENSE, :DENSE]
    estimates.covariance.coupling[k, :, :DENSE] = -regression.T
    estimates.covariance.conditional[k, 0, 0] = variances - np.sum(cross * regression, axis=0)
    # Part of the effects' scatter is only their error.
    scatter = np.sum((effects**2 - variances)[seen]) / max(seen.sum() - 1, 1)
    estimates.group_sd[k] = np.sqrt(max(scatter, 0))


def _submodel(names: list[str], fits: list[_Fit], sites: tuple[str, ...], path: Path) -> Submodel:
    status = np.array(list(map(_status, names, fits, strict=True)))
    sound = {k: fit for k, fit in enumerate(fits) if status[k] == "ok"}
    if not sound:
        raise InputError(
            f"None of the charts in {path} describes the values that it was fitted on."
        )
    fullest = max(sound.values(), key=lambda fit: fit.people)
    first, last = _ages(fullest.gram)
    variables: dict[str, Variable] = {
        AGE: Numeric(first, last, first, last, float(np.clip(TYPICAL_AGE, first, last))),
        SEX: Factor(("F", "M"), 0),
        SITE: Factor(tuple(STUDY_PREFIX + site for site in sites), 0),
    }
    # The splines run past the ages that are scored, and women have no column of their own.
    knots = Numeric(first, last, FIRST_KNOT, LAST_KNOT, TYPICAL_AGE)
    columns = np.delete(np.eye(DENSE + 1), DENSE - 1, axis=1)
    mu = Predictor((Term(SPLINE, AGE), Term(Levels(2), SEX)), columns)
    constants = [Predictor((), np.ones((1, 1)))] * 3
    structure = Structure(variables | {AGE: knots}, (mu, *constants), SITE, ((0, None),))
    estimates = Estimates.blank(structure, len(fits))
    for k, fit in sound.items():
        _fill(estimates, k, fit)
    # This is most of a saved model, and only an error's error depends on its last digits.
    coupling = estimates.covariance.coupling.astype(np.float32)
    estimates = replace(estimates, covariance=replace(estimates.covariance, coupling=coupling))

    norm = Regression("warped-normal", structure, "mean", estimates)
    stratum = given_stratum(norm, variables, np.array([fit.people for fit in fits]))
    stratum = replace(stratum, statistics=replace(stratum.statistics, status=status))
    seen = stratum.statistics.coverage.levels_seen(variables, SITE)
    seen[list(sound)] = [np.diag(fit.gram)[SITES] > 0.5 for fit in sound.values()]
    lines = (
        f"The PCN brain charts {path.name}, from Rutherford et al. (2022), under their licence",
        "Distribution: normal after a sinh-arcsinh warp, with a spline of age, and shifts for sex "
        "and site. There is no term for head size.",
        "The ages are estimated from each site's mean and SD, as the files give no range.",
    )
    fitted = tuple(names), variables, Preparation(), None, (stratum,), (SITE,), "pcn"
    described = fullest.people, {name: name for name in variables}, Coding({}, None), lines
    return Submodel(*fitted, *described, assumed={SITE: AVERAGE}, credit=CREDIT, any_site=True)
