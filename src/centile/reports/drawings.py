"""Matplotlib figures of what pages draw in SVG: maps on the brain, and small charts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.patches import Patch, PathPatch
lazy from matplotlib.path import Path
lazy from matplotlib.patheffects import withStroke

from centile.reports.figures import MAIN_COLOUR, Axes, Figure, as_text, new_figure, open_frame
from centile.reports.sketch import BOTTOM, LEFT, RIGHT, TOP, Sketch

NO_VALUE = "#d9d9d9"
INCHES_A_UNIT = 0.007
"""Of an outline's coordinates."""
_ARROWS = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}
"""On a colour bar, by whether any value is under its range, and over it."""


def _patch(axes: Axes, data: str, **style: Any) -> None:
    """`data` is an SVG path of straight lines: absolute after M, and relative after l."""
    pieces = []
    for piece in data.split("M")[1:]:
        numbers = piece.replace("-", " -").replace("l", " ").replace("z", " ").split()
        points = np.array(numbers, dtype=float).reshape(-1, 2)
        points = points.cumsum(axis=0) if "l" in piece else points
        closed = "z" in piece
        pieces.append(Path(np.vstack([points, points[: int(closed)]]), closed=closed))
    # Unlike add_patch, this does not measure the path, which is slow.
    axes.add_artist(PathPatch(Path.make_compound_path(*pieces), joinstyle="round", **style))


def draw_brains(
    brains: Sequence[Any],
    fills: Sequence[str | None],
    key: ScalarMappable | Sequence[tuple[str, str]],
    title: str | None = None,
    label: str | None = None,
) -> Figure:
    """A row for each `Brain`. The key is a colour scale, or else colours with their meanings."""
    heights = [INCHES_A_UNIT * brain.height for brain in brains]
    figure = new_figure(7.2, sum(heights) + 0.3 * len(brains) + 0.7 + 0.3 * bool(title))
    rows = figure.subplots(len(brains), squeeze=False, height_ratios=heights)[:, 0]
    edge = [withStroke(linewidth=1.5, foreground="white")]
    for axes, brain in zip(rows, brains, strict=True):
        for path, k in brain.shapes:
            fill = (k is not None and fills[k]) or NO_VALUE
            _patch(axes, path, facecolor=fill, edgecolor="#555555", lw=0.3)
        for x, y, text in brain.labels:
            axes.text(x, y, text, ha="center", fontsize=7, path_effects=edge)
        axes.set(xlim=(0, brain.width), ylim=(brain.height, 0), aspect="equal")
        axes.set_title(as_text(brain.title), fontsize=9)
        axes.set_axis_off()
    if isinstance(key, Sequence):
        patches = [Patch(fc=colour, ec="#555555", lw=0.3, label=as_text(t)) for colour, t in key]
        place: Any = "outside lower center"
        figure.legend(handles=patches, loc=place, ncols=4, fontsize=7, frameon=False)
    else:
        shares: Any = key.norm(np.ma.masked_invalid(np.asarray(key.get_array())))
        extend = _ARROWS[bool(shares.min() < 0), bool(shares.max() > 1)]
        bar = figure.colorbar(
            key, ax=list(rows), location="bottom", shrink=0.4, aspect=25, extend=extend
        )
        bar.set_label(as_text(label or ""), fontsize=9)
        bar.ax.tick_params(labelsize=8)
    if title:
        figure.suptitle(as_text(title), fontsize=11, fontweight="bold", wrap=True)
    return figure


def draw_sketch(sketch: Sketch, title: str, colour: str = "#1c1c1c") -> Figure:
    figure = new_figure(4.2, 3)
    axes = figure.subplots()
    for x, width in sketch.thin:
        axes.axvspan(x, x + width, fill=False, hatch="--", edgecolor="#e4e4e4", lw=0)
    for path in sketch.bands:
        _patch(axes, path, facecolor=MAIN_COLOUR, alpha=0.17, lw=0)
    for path, label, y in sketch.curves:
        _patch(axes, path, fill=False, edgecolor=MAIN_COLOUR, lw=1.2)
        axes.text(RIGHT + 2, y, label, va="center", fontsize=8, color=MAIN_COLOUR)
    if sketch.visits:
        style: dict[str, Any] = {"marker": "o", "mec": "black", "color": "#555555", "lw": 0.7}
        axes.plot(*np.transpose(sketch.visits), mfc="white", ms=4, clip_on=False, **style)
        axes.plot(*sketch.visits[-1], mfc=colour, ms=7, clip_on=False, **style)
    for axis, ticks in ((axes.xaxis, sketch.ages), (axes.yaxis, sketch.values)):
        axis.set_ticks([place for place, _ in ticks], [text for _, text in ticks], fontsize=8)
    axes.set(xlim=(LEFT, RIGHT), ylim=(BOTTOM, TOP), xlabel="age in years")
    axes.set_title(as_text(title, 48), fontsize=10)
    open_frame(axes)
    return figure
