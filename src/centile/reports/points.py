"""The people on a centile chart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.colors import to_rgba

from centile.arrays import Array, spaced
from centile.model.charts import Chart
from centile.reports.course import draw_visits
from centile.reports.figures import COLOURS, Axes

USUAL_Z = 3
STRAY_SHARE, FEWEST_STRAYS = 0.05, 2
"""More of a group than these at one end of a chart are patients, not failed scans."""
HOLLOW_SIZE = 30
MAX_ARROWS = 100
_ARROWS = {("value", 1): "↑", ("value", -1): "↓", ("age", 1): "→", ("age", -1): "←"}


def within_reach(chart: Chart) -> pd.DataFrame | None:
    """The chart's points, with those that would stretch it moved to its edge.

    The columns age_beyond and value_beyond are 1 or -1 for those, and 0 for the others.
    """
    if (points := chart.points) is None:
        return None
    for name in ("age", "value"):
        cells = points[name].to_numpy(dtype=float)
        usual = points["z"].abs() < USUAL_Z if name == "value" else points["scored"]
        groups = points.groupby("group", observed=True) if "group" in points else [("", points)]
        core = np.hstack([chart.curves[name].dropna(), *(_bulk(each[name]) for _, each in groups)])
        shown = np.clip(cells, *_limits(cells, core, cells[usual]))
        points = points.assign(**{name: shown, f"{name}_beyond": np.sign(cells - shown)})
    return points


def _bulk(cells: pd.Series) -> Array:
    strays = max(int(STRAY_SHARE * len(cells)), FEWEST_STRAYS)
    return np.sort(cells)[strays:-strays]


def _limits(cells: Array, core: Array, usual: Array) -> tuple[float, float]:
    """A chart grows by up to half its size at each end, to take in unusual people."""
    if not len(core):
        return -np.inf, np.inf
    size = np.ptp(core) / 2
    near = np.r_[core, usual, cells[(cells >= core.min() - size) & (cells <= core.max() + size)]]
    gap = np.ptp(near) / 20
    return near.min() - gap, near.max() + gap


def point_notes(points: pd.DataFrame | None) -> list[str]:
    if points is None:
        return []
    notes = ["Hollow points have no score"] * (not points["scored"].all())
    beyond = points[["age_beyond", "value_beyond"]].to_numpy().any()
    return notes + ["Points with an arrow lie beyond the edge"] * bool(beyond)


def draw_points(
    axes: Axes,
    points: pd.DataFrame,
    sex: object,
    styles: Mapping[str, Mapping[str, Any]],
    scale: float = 1,
) -> None:
    """Those of one sex. A larger group's are smaller and fainter, unless they are hollow."""
    groups = [(points[points["group"] == name], style) for name, style in styles.items()]
    # The smallest group goes on top.
    groups.sort(key=lambda group: -len(group[0]))
    for people, style in groups or [(points, {"color": COLOURS[0], "marker": "o"})]:
        crowding = np.sqrt(max(len(people), 1))
        size, alpha = np.clip(270 / crowding, 2, 30), float(np.clip(13 / crowding, 0.15, 0.9))
        people = people if sex is None else people[people["sex"] == sex]
        scored, colour = people["scored"].to_numpy(), style["color"]
        if scale == 1:  # A small panel has no room for lines.
            draw_visits(axes, people, colour)
        axes.scatter(
            people["age"],
            people["value"],
            s=scale * np.where(scored, size, HOLLOW_SIZE),
            facecolors=np.where(scored[:, None], to_rgba(colour, alpha), to_rgba("white")),
            edgecolors=colour,
            marker=style["marker"],
            linewidths=np.where(scored, 0, scale**0.5).tolist() or 0,
            rasterized=len(people) > 5_000,
        )
        for (name, sign), arrow in _ARROWS.items():
            step = 7 * sign * scale**0.5
            places = people.loc[people[f"{name}_beyond"] == sign, ["age", "value"]].to_numpy()
            for place in spaced(places, MAX_ARROWS):
                axes.annotate(
                    arrow,
                    tuple(place),
                    (step, 0) if name == "age" else (0, step),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    color=colour,
                    fontsize=9 * scale**0.5,
                )
