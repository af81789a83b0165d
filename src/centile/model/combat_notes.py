"""What ComBat did where the data did not let it do the usual, and what it leaves in."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from scipy.special import fdtrc

from centile.arrays import Array
from centile.errors import listing
from centile.methods.combat import Combat
from centile.methods.combat_pooling import MIN_TO_ESTIMATE, SMALL_SITE
from centile.model.submodel import Submodel
from centile.notes import inform, warn
from centile.terms.groups import Groups, within_sums
from centile.terms.shapes import Levels
from centile.terms.variables import AGE, SEX, SITE, Covariates, Numeric, levels_of

NOTABLE_SHIFT = 0.2
"""The SD of a covariate's site means, in its SDs within sites."""


def announce_combat(submodel: Submodel, covariates: Covariates) -> None:
    if (combat := submodel.preparation.combat) is None:
        return
    sites = submodel.reference_sites
    if len(sites) < 2:
        warn("harmonize", f"There is only one site, {sites[0]}, so ComBat changes no value.")
        return
    assert combat.people is not None and combat.knee is not None
    for level, name in enumerate(levels_of(combat.variables, combat.by) or [""]):
        place = f" for {submodel.headers[combat.by]} {name}" if combat.by else ""
        for text in _shortages(submodel, combat.people[:, level], place):
            warn("harmonize", text)
    if logged := list(compress(submodel.measures, combat.knee > submodel.typical[:, 0])):
        inform("harmonize", f"Harmonised as logarithms, being wide and skewed: {listing(logged)}")
    for name, shift in _covariates_that_differ(combat, covariates):
        header = submodel.headers[name]
        warn(
            "harmonize",
            f"'{header}' differs between sites, whose means have an SD of {shift:.1f} of its own. "
            "Keeping its effect carries that site difference into the measures. If the scanners "
            f"cause it, first harmonise '{header}' as a measure, or do not make it a covariate.",
        )


def _shortages(submodel: Submodel, people: Array, place: str) -> Iterator[str]:
    """`people` is (measures, sites)."""
    names, sites = submodel.measures, submodel.reference_sites
    learnt, most = np.count_nonzero(people, axis=1) > 1, people.max(axis=0)
    if unchanged := list(compress(names, ~learnt & (submodel.statuses != "needs_auto"))):
        yield (
            f"Left as they are{place}, since they do not vary within two or more sites: "
            f"{listing(unchanged)}."
        )
    if np.count_nonzero(learnt) == 1:
        yield f"There is one measure{place}, so nothing is pooled across measures."
    tiny = (most > 0) & (most < MIN_TO_ESTIMATE)
    if tiny.any():
        yield (
            f"Sites with one or two people{place}: {listing(compress(sites, tiny), 20)}. That is "
            "too few to tell a scanner from its people, so each keeps its scale, and its shift is "
            "shrunk towards zero by how much the other sites differ."
        )
    if (small := (most >= MIN_TO_ESTIMATE) & (most < SMALL_SITE)).any():
        yield (
            f"Sites with under {SMALL_SITE} people{place}: {listing(compress(sites, small), 20)}. "
            "What these people have in common is taken to be the scanner's doing."
        )
    sparse = np.argwhere(learnt[:, None] & (people > 0) & (people < MIN_TO_ESTIMATE) & ~tiny)
    if len(sparse):
        cells = listing((f"{names[k]} at site {sites[s]}" for k, s in sparse[:6]), 6, len(sparse))
        yield (
            f"There are only one or two values to learn from{place}, so the shift leans on the "
            f"site's other measures: {cells}."
        )


def _covariates_that_differ(combat: Combat, covariates: Covariates) -> Iterator[tuple[str, float]]:
    """Numbers that differ between sites by more than age, sex and chance explain."""
    variables, site = combat.variables, covariates[SITE]
    numbers = [t.column for t in combat.kept.terms if isinstance(variables[t.column], Numeric)]
    x = covariates[AGE][:, None]
    if sexes := len(levels_of(variables, SEX)):
        x = np.hstack([x, Levels(sexes).basis(covariates[SEX]).matrix().toarray()[:, 1:]])
    count = len(levels_of(variables, SITE))

    def left(y: Array, groups: Groups) -> float:
        (gram,), (right,), (total,), _ = within_sums(x, y[:, None], groups)
        return float(total - right @ np.linalg.pinv(gram) @ right)

    for name in (name for name in numbers if name != AGE):
        y, df = covariates[name], len(site) - count - x.shape[1]
        within, total = left(y, Groups(site, count)), left(y, Groups(0 * site, 1))
        if df > 0 and within > 0:
            ratio = (total - within) / (count - 1) / (within / df)
            shift = float(np.sqrt(max(ratio - 1, 0) * (count - 1) / len(site)))
            if shift > NOTABLE_SHIFT and fdtrc(count - 1, df, ratio) < 0.001:
                yield name, shift
