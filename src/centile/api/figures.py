"""Figures of the user's own numbers."""

import numpy as np
import pandas as pd

from centile.api.signatures import function
from centile.arrays import number_list
from centile.data.headers import meaning
from centile.errors import InputError, listing
from centile.notes import warn
from centile.options import PlotBrain
from centile.reports.brains import brains
from centile.reports.drawings import draw_brains
from centile.reports.figures import Figure, colour_scale, fills_of, save_for_print


@function(PlotBrain)
def plot_brain(options: PlotBrain) -> Figure:
    """Draw a number for each region on the brain.

    Regions are named as the columns of a table would be. Those with no number are grey.

    Returns:
        A Matplotlib figure, with a row for each atlas and kind of measure. A notebook shows it as a
        picture.

    Example:
        >>> z = {"lh_insula_thickness": -2.5, "rh_precuneus_thickness": 1.0}
        >>> figure = centile.plot_brain(z, label="z", limits=(-3, 3))
    """
    if not hasattr(options.values, "items") or isinstance(options.values, pd.DataFrame):
        raise InputError("plot_brain takes a mapping or a Series, from region names to numbers.")
    given = pd.Series({str(name): value for name, value in options.values.items()}, dtype=object)
    if len({*map(meaning, given.index)}) < len(options.values):
        raise InputError("A region is named more than once. Give one number for each.")
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    if len(bad := given.index[given.notna() & ~np.isfinite(numbers)]):
        raise InputError(f"The values of {listing(bad)} are not finite numbers.")
    names, values = list(given.index), numbers.to_numpy()
    maps = brains(names)
    shown = sorted({k for brain in maps for _, k in brain.shapes if k is not None})
    if not np.isfinite(values[shown]).any():
        raise InputError(
            f"There is nothing to draw in: {listing(names) or 'no names'}. Give numbers for regions"
            " with a side, named like lh_insula_thickness or Left-Hippocampus."
        )
    if len(undrawn := given.index.delete(shown)):
        warn("skipped", f"These have no shape of their own on the maps: {listing(undrawn)}.")
    limits = _limits(values[shown]) if options.limits is None else options.limits
    ends = number_list(limits, "limits")
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"limits must be two numbers, the lower first, not {options.limits}.")
    scale = colour_scale((ends[0], ends[1]), options.cmap)
    scale.set_array(values[shown])
    figure = draw_brains(maps, fills_of(scale, values), scale, options.title, options.label)
    if options.output is not None:
        save_for_print(figure, options.output)
    return figure


def _limits(values: np.ndarray) -> tuple[float, float]:
    """About zero if any value is negative, so that the colour tells the sign."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if low < 0:
        return -max(-low, high), max(-low, high)
    return (low, high) if low < high else (0, high or 1)
