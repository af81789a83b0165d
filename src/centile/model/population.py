"""What is lost by scoring a scanner as the population, and what a few controls would win back."""

from collections.abc import Iterable, Sequence

import numpy as np

from centile.arrays import Array
from centile.distributions.base import INTERVAL_Z
from centile.errors import counted, listing
from centile.messages import how
from centile.model.cells import Cells
from centile.model.site_effects import base_of, link_per_sd
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.terms.variables import AVERAGE, SITE

CONTROLS = 5, 20


def as_population(cells: Cells) -> Array:
    """The rows with a score that allows for the whole spread of sites."""
    return np.asarray(cells.adjusted_as("population") & (cells.status == 0).any(axis=1))


def widening(submodel: Submodel, controls: Array) -> Array:
    """(controls, measures): a normal range's width, over that at a scanner that is known."""
    row = submodel.typical_row(0) | {SITE: np.array([AVERAGE])}
    shift, scale = submodel.site_spreads[0].T[:2]
    shift = shift / link_per_sd(base_of(submodel.strata[0].norm), row)
    n = controls[:, None]
    # An unknown scale makes the tails heavy, which is felt most at the ends of the range.
    heavy = 1 + (1 + INTERVAL_Z**2) / 2 / (2 * n + scale**-2)
    return np.asarray(np.sqrt(1 + 1 / (n + shift**-2)) * heavy)


def gain_words(located: Sequence[Cells]) -> str:
    """For the middle measure of those that are scored as the population, or nothing if none is."""
    controls = np.array([0, *CONTROLS])
    widths = [
        widening(cells.submodel, controls)[:, cells.measures[(cells.status[rows] == 0).any(axis=0)]]
        for cells in located
        if (rows := as_population(cells)).any()
    ]
    if not widths:
        return ""
    none, few, more = np.round(100 * (np.median(np.hstack(widths), axis=1) - 1)).astype(int)
    return (
        f"With no controls from the scanner, normal ranges are about {none}% wider, to cover most "
        f"scanners. Adding {CONTROLS[0]} controls would bring that to {few}%, and {CONTROLS[1]} to "
        f"{more}%."
    )


def population_words(located: Sequence[Cells]) -> str:
    """Who is scored as the population, and what that costs; or nothing."""
    if not (words := gain_words(located)):
        return ""
    rows = np.flatnonzero(np.any(list(map(as_population, located)), axis=0))
    dataset, column = located[0].dataset, located[0].columns.get(SITE)
    sites: Iterable[str] = dataset.labels(column).take(rows).text() if column else []
    place = f" ({named})" if (named := listing(dict.fromkeys(filter(None, sites)))) else ""
    return f"The norms do not know the scanner of {counted(len(rows), 'scan')}{place}. {words}"


def announce_population(located: Sequence[Cells]) -> None:
    """Where that was the model's choice, and not the user's."""
    if words := population_words([cells for cells in located if cells.submodel.any_site]):
        warn("assumed", words + how(" Controls are added by `centile adapt`."))
