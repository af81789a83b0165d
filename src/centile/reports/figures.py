"""What all figures share: their style, their panels, and how they are saved."""

import io
import textwrap
import threading
from collections.abc import Collection, Iterable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
lazy import matplotlib.axes
lazy import matplotlib.figure
lazy from matplotlib import cm, colormaps, colors, rc_context
lazy from matplotlib.backends.backend_pdf import PdfPages
lazy from matplotlib.cm import ScalarMappable
lazy from matplotlib.colors import to_hex
lazy from matplotlib.ticker import LogLocator, MaxNLocator

from centile.arrays import Array
from centile.data.evidence import is_healthy
from centile.errors import InputError
from centile.io.files import name_of, written
from centile.notes import Progress, tracked
from centile.options import File
lazy from centile.reports.inline_figure import InlineFigure

# Unlike the classes themselves, these aliases can be imported without loading Matplotlib.
type Axes = matplotlib.axes.Axes
type Figure = matplotlib.figure.Figure

MAIN_COLOUR = "#1b5e8c"
# Safe for colour-blind readers. Markers go with them, so that colour is never the only cue.
COLOURS = ("#666666", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#0072b2")
DIVERGING, RISING = "PuOr_r", "Blues"
MARKERS = "o^sDvPX*"
GUIDE: dict[str, Any] = {"color": "black", "lw": 0.7, "ls": "--"}
SEX_WORDS = {"F": "Female", "M": "Male", "all": "Everyone"}
EVERYONE, NO_GROUP = "everyone", "missing"
INCHES_A_LETTER = 0.062
"""Of a tick's label."""
# Journals ask for 300 dots an inch and embedded TrueType fonts, and authors for text to edit.
FOR_PRINT: Any = {"savefig.dpi": 300, "pdf.fonttype": 42, "svg.fonttype": "none"}
_SETTINGS_LOCK = threading.Lock()


def new_figure(width: float, height: float) -> Figure:
    # A bare Figure leaves pyplot's global state alone.
    return InlineFigure(figsize=(width, height), dpi=150, layout="constrained")


def as_text(text: object, width: int | None = None) -> str:
    """In lines of up to `width` letters. Matplotlib would read dollar signs as mathematics."""
    return (textwrap.fill(str(text), width) if width else str(text)).replace("$", r"\$")


def sex_title(sex: object) -> str:
    return as_text(SEX_WORDS.get(str(sex), f"Sex {sex}"))


def open_frame(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def panels(
    rows: int,
    columns: int,
    width: float = 3.3,
    height: float = 2.7,
    extra_width: float = 0,
    **shared: Any,
) -> tuple[Figure, Array]:
    figure = new_figure(width * columns + 0.4 + extra_width, height * rows + 0.4)
    grid = figure.subplots(rows, columns, squeeze=False, **shared)
    for axes in grid.flat:
        open_frame(axes)
        axes.tick_params(labelsize=8)
    return figure, grid


def line_style(index: int) -> dict[str, Any]:
    turn, k = divmod(index, len(COLOURS))
    dashes = ("-", "--", ":")[index % 3]
    marker = MARKERS[(k + turn) % len(MARKERS)]
    return {"color": COLOURS[k], "marker": marker, "linestyle": dashes, "markersize": 4, "lw": 1.2}


def group_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Only the names decide, so a group looks alike in every figure. The healthy are grey."""
    names = sorted(names, key=lambda name: (name == NO_GROUP, name.casefold(), name))
    grey = [name for name in names if name == EVERYONE or is_healthy(name)][:1]
    ordered = grey + [name for name in names if name not in grey]
    return {name: line_style(k) for k, name in enumerate(ordered, 0 if grey else 1)}


def colour_scale(limits: tuple[float, float], colour_map: Any = None) -> ScalarMappable:
    if isinstance(colour_map, str) and colour_map not in colormaps:
        raise InputError(f"Matplotlib has no colour map '{colour_map}'.")
    usual = DIVERGING if limits[0] < 0 else RISING
    return cm.ScalarMappable(colors.Normalize(*limits), usual if colour_map is None else colour_map)


def fills_of(scale: ScalarMappable, values: Array) -> list[str | None]:
    pairs = zip(values, scale.to_rgba(values), strict=True)
    return [None if np.isnan(value) else to_hex(colour) for value, colour in pairs]


def bell(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def band(axes: Axes, x: Any, low: Any, high: Any, alpha: float = 0.2, steps: bool = False) -> None:
    axes.fill_between(
        x, low, high, color=MAIN_COLOUR, alpha=alpha, lw=0, step="mid" if steps else None
    )


def name_rows(axes: Axes, names: Collection[object]) -> None:
    """Row k is at height k, with the first on top. The figure widens for long names."""
    figure, longest = cast(Figure, axes.figure), max((len(str(name)) for name in names), default=0)
    if axes is figure.axes[0]:
        figure.set_figwidth(figure.get_figwidth() + max(INCHES_A_LETTER * longest - 1.2, 0))
    axes.set_yticks(range(len(names)), map(as_text, names))
    axes.set_ylim(len(names) - 0.5, -0.5)


def legend(figure: Figure, axes: Axes, place: str, columns: int = 1, size: int = 10) -> None:
    entries, outside = axes.get_legend_handles_labels(), cast(Any, f"outside {place}")
    figure.legend(*entries, loc=outside, ncols=columns, fontsize=size, frameon=False)


def plain_log_ticks(axis: Any, most_decades: float = np.inf) -> None:
    """Label a log axis as 0.5 and 2,000. One that spans more decades has only powers of ten."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    ticks = LogLocator(subs=(1, 2, 5) if decades < most_decades else (1,))
    axis.set_major_locator(MaxNLocator(5) if decades < min(most_decades, 0.8) else ticks)
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")


def boxes(
    axes: Axes, groups: Mapping[str, Array], sideways: bool = False, coloured: bool = False
) -> None:
    """A box plot of each group's values that are not NaN."""
    values = [cells[~np.isnan(cells)] for cells in map(np.asarray, groups.values())]
    drawn = axes.boxplot(
        values,
        positions=range(len(groups)),
        orientation="horizontal" if sideways else "vertical",
        widths=0.6,
        patch_artist=True,
        boxprops={"facecolor": "#c9dcea", "edgecolor": MAIN_COLOUR},
        medianprops={"color": "black"},
        flierprops={"markersize": 2},
    )
    if coloured:
        styles = group_styles(groups)
        for name, box in zip(groups, drawn["boxes"], strict=True):
            box.set(facecolor=(styles[name]["color"], 0.35), edgecolor=styles[name]["color"])
    if sideways:
        name_rows(axes, groups)
    else:
        axes.set_xticks(range(len(groups)), map(as_text, groups), rotation=45, ha="right")


def row_panels(rows: int, columns: int = 3) -> tuple[Figure, Array]:
    """Panels side by side that share named rows."""
    figure, (row,) = panels(1, columns, 3, 0.8 + 0.26 * rows, extra_width=1.2, sharey=True)
    for axes in row:
        axes.locator_params(axis="x", nbins=4)
    return figure, row


def box_panels(
    table: pd.DataFrame,
    by: str,
    titles: Mapping[str, str],
    mark: float | None = None,
    coloured: bool = False,
) -> Figure:
    """A panel for each titled column, with a box for each group."""
    groups = table.groupby(by, sort=False)
    figure, row = row_panels(len(groups), len(titles))
    for axes, (column, title) in zip(row, titles.items(), strict=True):
        boxes(axes, {name: rows[column] for name, rows in groups}, sideways=True, coloured=coloured)
        axes.set_xlabel(title)
        if mark is not None:
            axes.axvline(mark, zorder=0, **GUIDE)
    return figure


def share_scales(figures: Collection[Figure]) -> None:
    """Give like panels of these figures one horizontal scale."""
    for alike in zip(*(figure.axes for figure in figures), strict=True):
        limits = [axes.get_xlim() for axes in alike]
        for axes in alike:
            axes.set_xlim(np.min(limits), np.max(limits))


def wrapped_panels(
    count: int, columns: int, width: float, height: float, **shared: Any
) -> tuple[Figure, Array]:
    """`count` panels, in rows of at most `columns`."""
    columns = min(columns, count)
    figure, grid = panels(-(-count // columns), columns, width, height, **shared)
    for axes in grid.flat[count:]:
        axes.set_visible(False)
    return figure, grid.ravel()[:count]


def save_for_print(figure: Figure, file: File) -> None:
    # Matplotlib's settings are shared by all threads.
    with _SETTINGS_LOCK, rc_context(FOR_PRINT | {"savefig.bbox": "tight"}):
        save_figures([figure], 1, file)


def save_figures(
    figures: Iterable[Figure], count: int, file: File, progress: Progress = False
) -> None:
    """One figure as PNG, SVG or PDF; several as the pages of a PDF."""
    suffix = (path := name_of(file, "figure.png")).suffix.lower()
    if suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot tell a format from '{path}'. End it in .png, .svg or .pdf.")
    if count > 1 and suffix != ".pdf":
        raise InputError(
            f"{path} holds one chart, not {count:,}. Pick one with --measures, or write a .pdf."
        )
    with written(file) as stream:
        if suffix != ".pdf":
            next(iter(figures)).savefig(stream, format=suffix[1:])
            return
        # In memory first: after a failed write, Matplotlib raises another error as it closes.
        with PdfPages(document := io.BytesIO()) as pages:
            for figure in tracked(figures, count, "Drawing", progress):
                pages.savefig(figure)
        stream.write(document.getvalue())
