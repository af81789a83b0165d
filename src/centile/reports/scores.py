"""Pictures of z-scores: their distributions, and a heat map."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib import colormaps
lazy from scipy.ndimage import gaussian_filter1d

from centile.analysis.ties import ZRange
from centile.arrays import Array, split_by
from centile.data.cells import Labels
from centile.data.plain_names import GROUPS, group_of, plain_names
from centile.reports.figures import (
    COLOURS,
    DIVERGING,
    INCHES_A_LETTER,
    Figure,
    as_text,
    bell,
    group_styles,
    legend,
    new_figure,
    wrapped_panels,
)
from centile.reports.page import Page

MAX_NAMED, MAX_ROWS = 40, 250


def add_distributions(
    page: Page, z: ZRange, groups: Labels, measures: Sequence[str], shown: Sequence[int]
) -> None:
    if z.tied.any():
        page.text("People who share a value are spread at random over the z that it stands for.")
    page.figure(draw_distributions(z.drawn(0).low, groups, measures, shown), "z by group")


def add_heat_map(
    page: Page, z: ZRange, groups: Labels, measures: Sequence[str], ids: Sequence[str]
) -> None:
    if z.tied.any():
        page.text("A value that many share is shown, and counted, at its least unusual z.")
    page.figure(draw_heat_map(z.inner(), groups, measures, ids), "A heat map of z")


def draw_distributions(
    z: Array, groups: Labels, measures: Sequence[str], shown: Sequence[int]
) -> Figure:
    """All measures together, and then those shown."""
    figure, grid = wrapped_panels(1 + len(shown), 4, 2.7, 2.2, sharex=True)
    edges = np.linspace(-5, 5, 101)
    middles = (edges[1:] + edges[:-1]) / 2
    names, styles = plain_names(measures[k] for k in shown), group_styles(groups.names)
    panels = [("All measures", z), *((names[measures[k]], z[:, k]) for k in shown)]
    for axes, (title, values) in zip(grid, panels, strict=True):
        axes.fill_between(middles, bell(middles), color="#e6e6e6", lw=0)
        for k, name in enumerate(groups.names):
            scores, style = values[groups.codes == k], styles[name] | {"marker": "", "lw": 1.6}
            if len(scores := np.clip(scores[~np.isnan(scores)], -5, 5)):
                histogram = np.histogram(scores, edges, density=True)[0]
                density = gaussian_filter1d(histogram, 10 * len(scores) ** -0.2)
                axes.plot(middles, density, label=as_text(name, 18), **style)
        axes.set_title(as_text(title, 36), fontsize=8)
        axes.set_yticks([])
    legend(figure, grid[0], "upper center", 6)
    figure.supxlabel("z. The standard normal is in grey.", fontsize=10)
    return figure


def draw_heat_map(z: Array, groups: Labels, measures: Sequence[str], ids: Sequence[str]) -> Figure:
    """People are in order of group, and then of mean z. A large group is thinned evenly."""
    order = np.lexsort((np.nan_to_num(z).mean(axis=1), groups.codes))
    if len(order) > MAX_NAMED and not np.isnan(z).all():
        # An unnamed row with no scores would pass for a border between groups.
        order = order[~np.isnan(z[order]).all(axis=1)]
    runs = split_by(order, groups.codes)
    order = np.concatenate([run[:: len(run) // MAX_ROWS + 1] for run in runs])
    columns, ticks, labels, ends = _heat_map_columns(measures)
    below = INCHES_A_LETTER * max(len(line) for label in labels for line in label.split("\n"))
    figure = new_figure(11, below + float(np.clip(1 + 0.14 * len(order), 2, 6)))
    axes, colours = figure.subplots(), colormaps[DIVERGING].with_extremes(bad=COLOURS[0])
    image = axes.imshow(
        z[order][:, columns], aspect="auto", cmap=colours, vmin=-4, vmax=4, interpolation="nearest"
    )
    axes.set_xticks(ticks, labels, rotation=90, fontsize=8)
    for end in ends:
        axes.axvline(end - 0.5, color="black", lw=0.5)
    codes, starts, sizes = np.unique(groups.codes[order], return_index=True, return_counts=True)
    if len(order) <= MAX_NAMED:
        axes.set_yticks(range(len(order)), [as_text(ids[k]) for k in order], fontsize=7)
    else:
        axes.set_yticks(starts + sizes / 2, [as_text([*groups.names, ""][k], 20) for k in codes])
    for start in starts[1:]:
        axes.axhline(start - 0.5, color="black", lw=1)
    figure.colorbar(image, label="z; grey where there is none", shrink=0.6, extend="both")
    return figure


def _heat_map_columns(measures: Sequence[str]) -> tuple[Array, Array, list[str], Array]:
    """Their order, ticks, labels and the borders of lobes. Many measures are named by lobe."""
    lobes = np.array([GROUPS.index(group_of(name)) for name in measures])
    order = np.argsort(lobes, kind="stable")
    found, starts, sizes = np.unique(lobes[order], return_index=True, return_counts=True)
    if len(measures) > MAX_NAMED and len(found) > 1:
        wide = sizes >= len(measures) / 60
        return order, (starts + (sizes - 1) / 2)[wide], [GROUPS[k] for k in found[wide]], starts[1:]
    ticks = np.arange(0, len(measures), -(-len(measures) // MAX_NAMED))
    names = plain_names(measures[k] for k in order[ticks]).values()
    return (
        order,
        ticks,
        [as_text(name, 30 if len(ticks) <= 25 else None) for name in names],
        starts[1:],
    )
