"""A methods paragraph for a paper, from what the model itself records."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from centile.arrays import Array
from centile.distributions.regression import Regression
from centile.errors import counted
from centile.methods.screening import STATUS_MEANINGS
from centile.model.credit import Credit
from centile.model.fitting import GROSS_LINE, LUMP_LINE
from centile.model.submodel import Submodel, credits_of
from centile.model.summary import fits, people_behind, scored_though_poor
from centile.terms.variables import SEX, SITE, Factor
from centile.version import __version__

REFERENCES = {
    "Bethlehem et al., 2022": "Bethlehem RAI, Seidlitz J, White SR, et al. (2022). Brain charts for"
    " the human lifespan. Nature 604, 525-533.",
    "Bozek et al., 2023": "Bozek J, Griffanti L, Lau S, Jenkinson M (2023). Normative models for"
    " neuroimaging markers: impact of model selection, sample size and evaluation criteria."
    " NeuroImage, 119864.",
    "Cole and Green, 1992": "Cole TJ, Green PJ (1992). Smoothing reference centile curves: the LMS"
    " method and penalized likelihood. Statistics in Medicine 11, 1305-1319.",
    "Dinga et al., 2021": "Dinga R, Fraza CJ, Bayer JM, et al. (2021). Normative modeling of"
    " neuroimaging data using generalized additive models of location scale and shape. bioRxiv,"
    " doi:10.1101/2021.06.14.448106.",
    "Eilers and Marx, 1996": "Eilers PHC, Marx BD (1996). Flexible smoothing with B-splines and"
    " penalties. Statistical Science 11, 89-121.",
    "Fraza et al., 2021": "Fraza CJ, Dinga R, Beckmann CF, Marquand AF (2021). Warped Bayesian"
    " linear regression for normative modelling of big data. NeuroImage 245, 118715.",
    "Johnson et al., 2007": "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in"
    " microarray expression data using empirical Bayes methods. Biostatistics 8, 118-127.",
    "Jones and Pewsey, 2009": "Jones MC, Pewsey A (2009). Sinh-arcsinh distributions. Biometrika"
    " 96, 761-780.",
    "Kia et al., 2020": "Kia SM, Huijsdens H, Dinga R, et al. (2020). Hierarchical Bayesian"
    " regression for multi-site normative modeling of neuroimaging data. arXiv:2005.12055.",
    "Pomponio et al., 2020": "Pomponio R, Erus G, Habes M, et al. (2020). Harmonization of large"
    " MRI datasets for the analysis of brain imaging patterns throughout the lifespan. NeuroImage"
    " 208, 116450.",
    "Rigby and Stasinopoulos, 2005": "Rigby RA, Stasinopoulos DM (2005). Generalized additive"
    " models for location, scale and shape. Applied Statistics 54, 507-554.",
    "Royston and Altman, 1994": "Royston P, Altman DG (1994). Regression using fractional"
    " polynomials of continuous covariates: parsimonious parametric modelling. Applied Statistics"
    " 43, 429-467.",
    "Rutherford et al., 2022": "Rutherford S, Fraza C, Dinga R, et al. (2022). Charting brain"
    " growth and aging at high spatial precision. eLife 11, e72904.",
}
_GAMLSS = (
    "a generalised additive model for location, scale and shape (Rigby and Stasinopoulos, 2005)"
)
_METHODS = {
    "ols": "linear regression",
    "mfp": "fractional polynomial regression (Royston and Altman, 1994)",
    "lms": "the LMS method (Cole and Green, 1992)",
    "blr": "Bayesian linear regression",
    "wblr": "warped Bayesian linear regression (Fraza et al., 2021)",
    "gpr": "Gaussian process regression, in a low-rank approximation",
    "hbr": "hierarchical Bayesian regression (Kia et al., 2020), in a Laplace approximation",
    "window": "sample centiles (Bozek et al., 2023)",
    "dinga": f"{_GAMLSS}, in a published form (Dinga et al., 2021)",
}
_IMPORTED = {
    "lifespan": "the published lifespan brain charts (Bethlehem et al., 2022)",
    "pcn": "the published PCN brain charts (Rutherford et al., 2022)",
    "lms-table": "a table of L, M and S by age (Cole and Green, 1992)",
}
# A line of a model's description, by how it starts, and the sentence that its words go into.
_SENTENCES = {
    "Preparation: ": "The data were prepared first: {}.",
    "A model of its own for each ": "A separate model was fitted for each {}.",
    "Visits: ": "The fit used {}.",
    "Sampling weights: ": "Sampling weights were applied, and {}.",
    "Relatives: ": "Some people were related, so {}.",
    LUMP_LINE: "The fit left out {}.",
    GROSS_LINE: "Before the fit, the software left out {}.",
    "Centiles: ": "The centiles were those {}.",
    "Floor: ": "The share of values at the floor had a probit model with the location's terms.",
    "Distribution: ": "The distribution was {}.",
    "Scores and curves allow for ": "Scores and curves allowed for {}.",
}
_CITED = {
    r"combat-gam": "ComBat-GAM (Johnson et al., 2007; Pomponio et al., 2020)",
    r"\bcombat\b": "ComBat (Johnson et al., 2007)",
    r"sinh-arcsinh( \(SHASH\w*\))?": "sinh-arcsinh (Jones and Pewsey, 2009)",
    r"\(residual\)": "by regression",
    r"\(residual-within-site\)": "by regression within each site",
    r"\(proportion\)": "by division",
}
_PARAMETER = re.compile(r"(\w+ \((?:mu|sigma|nu|tau)\)): (.*)")
_SEXES = {"F": "female", "M": "male"}
MAX_NAMED = 4


def methods_text(submodels: Sequence[Submodel], voxels: int | None = None) -> str:
    """A paragraph for each fit, and then the references. Of images, the first block is enough."""
    credits = credits_of(submodels)
    paragraphs = [_ready(c, [each for each in submodels if each.credit == c]) for c in credits]
    paragraphs += [_paragraph(parts, voxels) for parts in fits(submodels) if not parts[0].credit]
    text = "\n\n".join(map(" ".join, paragraphs))
    cited = [entry for key, entry in REFERENCES.items() if key in text]
    cited = list(dict.fromkeys([*cited, *(each for c in credits for each in c.citations)]))
    return "\n\n".join([text, *["References"] * bool(cited), *cited])


def _ready(credit: Credit, parts: Sequence[Submodel]) -> list[str]:
    first, what = parts[0], _named([name for part in parts for name in part.measures])
    source = _IMPORTED.get(first.method, f"the norms '{credit.name}' that come with the software")
    sentences = [
        f"Norms for {what} were taken from {source}, with centile {__version__}.",
        credit.about,
        f"Their reference was measured with {credit.software}.",
    ]
    if first.method not in _IMPORTED:
        sentences.append(f"Each measure was modelled by {_GAMLSS}.")
    if first.any_site:
        sentences.append("At a scanner with no controls, scores allowed for the spread of sites.")
    return [*sentences, *_adapted(parts)]


def _paragraph(parts: Sequence[Submodel], voxels: int | None) -> list[str]:
    first, names = parts[0], [name for part in parts for name in part.measures]
    what = counted(voxels, "voxel") if voxels else _named(names)
    software = f"centile {first.software}"
    if source := _IMPORTED.get(first.method):
        return [f"Norms for {what} were taken from {source}, with {software}.", *_adapted(parts)]
    sentences = [f"Normative models of {what} were fitted with {software}.", _people(first)]
    own = [_model(part) for part in parts]
    shared = [sentence for sentence in own[0] if all(sentence in others for others in own)]
    sentences += shared
    for part, its in zip(parts, own, strict=True):
        rest = [sentence for sentence in its if sentence not in shared]
        sentences += [f"For {_named(part.measures)}, {s[0].lower()}{s[1:]}" for s in rest]
    if not voxels:
        sentences += [*_scales(parts), *_exclusions(parts)]
    scores = "Each z-score is the standard normal quantile of the person's centile."
    return [*sentences, *_adapted(parts), scores]


def _joined(items: Iterable[str]) -> str:
    *most, last = items
    between, final = ("; ", "; and ") if any("," in item for item in most) else (", ", " and ")
    return between.join(most) + final + last if most else last


def _named(measures: Sequence[str]) -> str:
    return _joined(measures) if len(measures) <= MAX_NAMED else counted(len(measures), "measure")


def _people(submodel: Submodel) -> str:
    sex, demographics, age = submodel.variables.get(SEX), submodel.demographics, submodel.age
    text = f"The reference sample was {counted(submodel.people, 'person', 'people')}"
    if isinstance(sex, Factor) and demographics:
        counts = zip(sex.levels, demographics.levels[SEX], strict=True)
        text += f" ({', '.join(f'{n:,} ' + _SEXES.get(s, f'of sex {s}') for s, n in counts)})"
    text += f", aged about {round(age.minimum, 2):.3g} to {age.maximum:.3g} years"
    sites = submodel.reference_sites or submodel.pooled_sites
    return text + (f", from {counted(len(sites), SITE)}." if sites else ".")


def _model(submodel: Submodel) -> list[str]:
    method = _METHODS.get(submodel.method.split("-")[0], _GAMLSS)
    before: list[str] = []
    after, constant = [], []
    for line in (line.removesuffix(".") for line in submodel.description):
        if terms := _PARAMETER.fullmatch(line):
            if terms[2] == "the same for everyone":
                constant.append(terms[1].lower())
            else:
                after.append(f"The {terms[1].lower()} had {_joined(terms[2].split('; '))}.")
            continue
        start = next((start for start in _SENTENCES if line.startswith(start)), "")
        sentence = _SENTENCES.get(start, "{}.").format(line.removeprefix(start))
        for pattern, cited in _CITED.items():
            sentence = re.sub(pattern, cited, sentence)
        (before if start == "Preparation: " else after).append(sentence)
    if constant:
        names = _joined(constant).replace("shape (nu) and shape (tau)", "shape (nu and tau)")
        after.append(f"The {names} did not vary between people.")
    if any("smooth curve" in sentence for sentence in after):
        after.append(
            "Smooth curves were penalised B-splines (Eilers and Marx, 1996), whose smoothness was "
            "estimated from the data."
        )
    if submodel.bounds is not None:
        after.append(
            "Values at a bound, or on a scale of few steps, were fitted as intervals of a "
            "continuous latent variable."
        )
    after.sort(key=lambda sentence: sentence.startswith("Scores"))
    return [*before, f"Each measure was modelled by {method}.", *after]


def _scales(parts: Sequence[Submodel]) -> list[str]:
    logged = {
        part.measures[k]: None
        for part in parts
        for stratum in part.strata
        if isinstance(stratum.norm, Regression)
        for k in np.flatnonzero(stratum.norm.estimates.scale.bend)
    }
    if not logged:
        return []
    return [f"A log-like (inverse hyperbolic sine) scale was used for {_named(list(logged))}."]


def _exclusions(parts: Sequence[Submodel]) -> list[str]:
    sentences, records = [], [each for part in parts for each in part.statistics]
    sizes = np.hstack([part.sizes[part.usable] for part in parts])
    if len(sizes) and sizes.min() < parts[0].people:
        sentences.append(
            f"Some values were missing or impossible, which left {people_behind(sizes)} for each "
            "measure."
        )
    left_out = int(sum(each.left_out.sum() for each in records))
    used = sum((each.scans if each.scans.size else each.n).sum() for each in records)
    if left_out:
        sentences.append(
            f"The fit excluded {left_out:,} of {used + left_out:,.0f} values "
            f"({100 * left_out / (used + left_out):.2g}%) as outlying."
        )
    else:
        sentences.append("No single value of a measure was excluded as outlying.")
    for status, meaning in STATUS_MEANINGS.items():
        failed = [
            part.measures[k] for part in parts for k in np.flatnonzero(part.statuses == status)
        ]
        if failed:
            sentences.append(f"No model was kept for {_named(failed)} ({meaning}).")
    if poor := [p.measures[k] for p in parts for k in np.flatnonzero(scored_though_poor(p))]:
        sentences.append(f"The centiles of {_named(poor)} failed a check of their calibration.")
    return sentences


def _adapted(parts: Sequence[Submodel]) -> list[str]:
    adaptation = max((part.adaptation for part in parts), key=lambda each: sum(each.controls))
    if not adaptation.sites:
        return []
    controls = counted(sum(adaptation.controls), "local control")
    lacking = [name for part in parts for name in compress(part.measures, _unadapted(part))]
    sentences = [
        f"The norms were adapted to {counted(len(adaptation.sites), 'new site')} with {controls}, "
        "by estimating each site's shift and scale as random effects."
    ]
    if lacking:
        sentences.append(f"That leaves out {_named(lacking)}, of which they had no usable values.")
    return sentences


def _unadapted(part: Submodel) -> Array:
    known = [offsets.known.any(axis=1) for offsets in part.adaptation.offsets]
    return np.asarray(part.usable & ~np.any(known, axis=0))
