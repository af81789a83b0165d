"""The totals that published charts expect, worked out from FreeSurfer's or ENIGMA's columns.

Other tools give other things the same names, so these are for published charts alone.
tests/test_totals.py checks the definitions on a study that the lifespan charts were fitted on.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data import atlases
from centile.data.cells import without_codes
from centile.data.regions import is_paired
from centile.data.sides import lopsided
from centile.data.table import Table
from centile.errors import InputError, counted, listing
from centile.notes import inform, warn

DK_MEAN = "DK_mean_thickness"
SUBCORTEX, OLD_SUBCORTEX = "SubCortGrayVol", (110_000, 350_000)
"""In mm3. Today's measure is about 60,000, and FreeSurfer 5.1's about 190,000."""


class Recipe(NamedTuple):
    parts: tuple[str, ...]
    combine: Callable[..., Array] = np.sum


def _sides(*names: str) -> tuple[str, ...]:
    return tuple(f"{side}_{name}" for name in names for side in ("lh", "rh"))


def _dk(kind: str) -> tuple[str, ...]:
    return _sides(*(f"{word.split('/')[0]}_{kind}" for word in atlases.DK.split()))


_GREY, _WHITE = "CortexVol", "CerebralWhiteMatterVol"
RECIPES = {
    "GMV": [Recipe((_GREY,)), Recipe(_sides(_GREY))],
    "WMV": [Recipe((_WHITE,)), Recipe(_sides(_WHITE))],
    "sGMV": [Recipe((SUBCORTEX,))],
    "TCV": [Recipe((_GREY, _WHITE)), Recipe(_sides(_GREY, _WHITE))],
    "Ventricles": [
        Recipe(("VentricleChoroidVol",)),
        Recipe(_sides("Lateral-Ventricle", "Inf-Lat-Vent", "choroid-plexus")),
    ],
    # FreeSurfer's own mean, in which large regions count for more, is about 1 SD lower.
    "meanCT2": [Recipe(_dk("thickness"), np.mean)],
    "totalSA2": [Recipe(_sides("WhiteSurfArea")), Recipe(_dk("area"))],
    "avg_thickness": [Recipe(_sides("MeanThickness"), np.mean)],
    DK_MEAN: [Recipe(_dk("thickness"), np.mean)],
}
"""For each total, the ways to get it, with the best first."""
_MAY_BE_EMPTY = ("Inf-Lat-Vent",)


def with_totals(table: Table, names: Sequence[str]) -> Table:
    """Adds those of the charts' measures that the table lacks, but has every part of."""
    whole, columns = table.everyone(), {}
    for name in names:
        recipes = RECIPES.get(name) or [Recipe(_sides(name), np.mean)] * is_paired(name)
        made = [values for recipe in recipes if (values := _made(whole, recipe)) is not None]
        if not made:
            continue
        # Stacked cohorts may each have the parts for a different recipe.
        total, header = pd.DataFrame(made).bfill().to_numpy()[0], table.find(name)
        if header is None or np.isnan(own := whole.numbers(header)).all():
            columns[header or name] = total
        elif is_paired(name) and np.isclose(own, 2 * total, rtol=0.01).mean() > 0.5:
            columns[header] = total  # The table's is the sum of the sides, and the chart's is not.
    if not columns:
        return table
    inform("derived", f"Worked out {listing(columns, 8)} from the table's other columns.")
    return table.changed(pd.DataFrame(columns))


def _made(table: Table, recipe: Recipe) -> Array | None:
    """A part that cannot be real would make the total look like disease, so that is left empty."""
    try:
        headers = list(map(partial(table.find_measure, typical=0), recipe.parts))
        if not all(headers):
            return None
        parts = without_codes(np.array([table.numbers(str(header)) for header in headers]))
    except InputError:  # A column that is in doubt stops only the jobs that ask for it.
        return None
    may_be_empty = np.array([name.endswith(_MAY_BE_EMPTY) for name in recipe.parts])[:, None]
    wrong = (parts < 0) | (parts == 0) & ~may_be_empty
    if recipe.parts[0].startswith("lh_"):
        wrong |= lopsided(parts[::2], parts[1::2]).repeat(2, axis=0) & ~may_be_empty
    return recipe.combine(np.where(wrong, np.nan, parts), axis=0)


def without_old_subcortex(table: Table) -> Table:
    """Up to FreeSurfer 5.1, SubCortGrayVol also held the cerebellum and the brainstem."""
    if (header := table.find(SUBCORTEX)) is None:
        return table
    values, (low, high) = table.everyone().numbers(header), OLD_SUBCORTEX
    old = (values > low) & (values < high)
    if not (count := int(old[table.rows].sum())):
        return table
    warn(
        "not_scored",
        f"'{header}' is not used in {counted(count, 'row')}, where it has the size of FreeSurfer "
        "5.1's, which includes the cerebellum and the brainstem.",
    )
    return table.changed(pd.DataFrame({header: np.where(old, np.nan, values)}))
