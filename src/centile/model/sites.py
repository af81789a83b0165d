"""Which site each row is taken to be from. None is ever assumed in silence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import positions_in
from centile.data.dataset import Dataset
from centile.data.roles import NO_COLUMN
from centile.data.selection import Column
from centile.errors import InputError, counted, listing, one_of
from centile.messages import how
from centile.model.statuses import CODES
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.terms.variables import AVERAGE, POPULATION, SITE, levels_of

NEW_SITE_CODES = {"population": POPULATION, "average": AVERAGE}
ADJUSTMENTS = ("none", "fitted", "adapted", "population", "average")
SITE_ADJUSTMENT = "site_adjustment"
_WAYS_FORWARD = how(
    "adapt the model on controls from there (`centile adapt`), or, with no controls, score with "
    '--new-sites population (new_sites="population" in Python).',
    "new_sites",
    plain="add healthy controls from there, or allow for an unknown scanner.",
)
_SAME_SCANNER = how(
    f" If they are from the reference's own scanner, add --site {NO_COLUMN}.", "site"
)


def site_codes(
    submodel: Submodel, column: Column | None, dataset: Dataset, new_sites: str | None
) -> tuple[Array, Array]:
    """Each row's code and status."""
    codes, status = _site_codes(submodel, column, dataset, new_sites)
    if submodel.any_site and submodel.adaptation.sites:
        # Controls who had none of these measures must not cost their site its scores.
        known = np.any([offsets.known for offsets in submodel.adaptation.offsets], axis=(0, 1))
        unknown = np.flatnonzero(~known) + len(submodel.reference_sites)
        codes[np.isin(codes, unknown)] = NEW_SITE_CODES[new_sites or "population"]
    return codes, status


def _site_codes(
    submodel: Submodel, column: Column | None, dataset: Dataset, new_sites: str | None
) -> tuple[Array, Array]:
    chosen, levels = _new_site_code(submodel, new_sites), levels_of(submodel.variables, SITE)
    status = np.zeros(len(dataset), dtype=np.int8)
    if column is None:
        code = _assumed(submodel, dataset) if chosen is None else chosen
        return np.full(len(dataset), code), status
    cells, pooled = dataset.labels(column), submodel.pooled_sites
    codes = positions_in([*levels, *(pooled or ())], cells).codes
    unknown, blank = codes < 0, cells.codes < 0
    if not levels:
        # Where no site was wanted in the model, any will do.
        unknown &= pooled is not None and not blank.all()
    codes = np.where((codes < 0) | (codes >= len(levels)), AVERAGE, codes)
    if chosen is not None or submodel.any_site:
        chosen = POPULATION if chosen is None else chosen
        return np.where(unknown | (not levels and pooled is None), chosen, codes), status
    if (new := unknown & ~blank).any():
        warn(
            "not_scored",
            f"No scores for {counted(int(new.sum()), 'row')} whose '{column.header}' the model has "
            f"not seen: {listing(cells.names[k] for k in np.unique(cells.codes[new]))}. To score "
            "them, "
            + _WAYS_FORWARD
            + (
                _SAME_SCANNER
                if not submodel.reference_sites and submodel.assumed.get(SITE, AVERAGE) == AVERAGE
                else ""
            ),
        )
    status[unknown] = np.where(blank, CODES["missing"], CODES["new_site"])[unknown]
    if submodel.reference_sites:
        codes[unknown] = submodel.variables[SITE].typical
    return codes, status


def _assumed(submodel: Submodel, dataset: Dataset) -> int:
    """For a table with no site column."""
    levels, adapted = levels_of(submodel.variables, SITE), submodel.adaptation.sites
    code = submodel.assumed.get(SITE, AVERAGE if submodel.any_site else None) if levels else AVERAGE
    declined = dataset.site_declined
    if code is None or (code == AVERAGE and adapted and not declined):
        known = (
            f"was adapted to {listing(adapted)}"
            if adapted
            else f"was fitted with '{submodel.headers[SITE]}' ({listing(levels)})"
        )
        raise InputError(
            f"The table has no site column{' that may be used' * declined}, and the model "
            f"{known}. "
            + how(
                "Add the column, name it with "
                f"--site (site= in Python), or give every row one, as in --set site="
                f"{(adapted or levels)[0]}. ",
                "site",
                "set",
                choices=adapted or levels,
            )
            + "If they are from another scanner: "
            + _WAYS_FORWARD
            + ("" if submodel.reference_sites else _SAME_SCANNER)
        )
    if code == AVERAGE and submodel.any_site:
        return POPULATION
    if code == AVERAGE and submodel.reference_sites:
        warn(
            "assumed",
            "These scores are for the average published study, and a real scanner may be "
            "an SD or more from it. For calibrated scores, " + _WAYS_FORWARD,
        )
    return code


def mark_sites_new_to_their_level(
    submodel: Submodel, covariates: dict[str, Array], row_status: Array, new_sites: str | None
) -> None:
    """As for a woman at a site whose controls were all men, where each sex has its own model."""
    sites, seen = covariates[SITE], submodel.sites_seen()
    rows = np.flatnonzero(
        (row_status == 0) & (sites >= 0) & (sites < len(submodel.reference_sites))
    )
    rows = rows[~np.any(seen, axis=1)[covariates[str(submodel.by)][rows], sites[rows]]]
    if new_sites is not None:
        sites[rows] = NEW_SITE_CODES[new_sites]
    elif len(rows):
        warn(
            "not_scored",
            f"No scores for {counted(len(rows), 'row')} whose site had no control of their "
            f"'{submodel.headers[str(submodel.by)]}': "
            f"{listing(submodel.reference_sites[k] for k in np.unique(sites[rows]))}. Give the "
            "site a new name and " + _WAYS_FORWARD,
        )


def _new_site_code(submodel: Submodel, choice: str | None) -> int | None:
    if choice is None:
        return None
    one_of("new_sites rule", choice, NEW_SITE_CODES)
    require_movable(submodel)
    return NEW_SITE_CODES[choice]


def require_movable(submodel: Submodel) -> None:
    if not submodel.takes_new_sites:
        raise InputError(
            "This model cannot be moved to a new site: its sites have curves of their own, or it "
            "has a random factor with more levels than site."
        )


def rule_for_unseen_sites(submodels: Sequence[Submodel]) -> str | None:
    """A site that a fold lacks is scored as a user with no controls would score it."""
    able = all(each.reference_sites and each.takes_new_sites for each in submodels)
    return "population" if able else None


def adjustments(submodel: Submodel, codes: Array) -> Array:
    """How each code's site is allowed for, as positions in ADJUSTMENTS."""
    fitted = len(submodel.reference_sites)
    rules = [codes >= fitted, codes >= 0, codes == POPULATION, np.array(fitted > 0)]
    names = "adapted", "fitted", "population", "average"
    return np.select(rules, [ADJUSTMENTS.index(name) for name in names])


def adjustment_names(positions: Array) -> pd.Index:
    return pd.Index(ADJUSTMENTS).take(positions)
