"""People's visits, their forecasts and thrive lines, on one panel of a centile chart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.errors import listing
from centile.model.charts import Chart
from centile.reports.figures import COLOURS, Axes

THRIVE_COLOUR = "#7b3294"


def draw_visits(axes: Axes, points: pd.DataFrame, colour: str) -> None:
    if len(joined := points.dropna(subset="visit").sort_values("visit")):
        crowding = np.sqrt(joined["person"].nunique())
        axes.plot(
            *_broken(joined, "person"),
            color=colour,
            lw=float(np.clip(4 / crowding, 0.4, 1.3)),
            alpha=float(np.clip(5 / crowding, 0.1, 0.9)),
            rasterized=len(joined) > 5_000,
            zorder=2 if crowding > 5 else 4,
            gid="visits",
        )


def draw_forecasts(
    axes: Axes, forecasts: pd.DataFrame, styles: Mapping[str, Mapping[str, Any]]
) -> None:
    for row in forecasts.itertuples():
        colour = styles[row.group]["color"] if styles else COLOURS[0]
        corners = [row.age, row.next_age, row.next_age], [row.value, row.low, row.high]
        axes.fill(*corners, color=colour, alpha=0.25, lw=0, zorder=4)
        ends = corners[0][1:], corners[1][1:]
        axes.plot(*ends, color=colour, lw=1.3, marker="_", ms=6, zorder=4, gid="forecast")


def draw_thrive_lines(axes: Axes, lines: pd.DataFrame) -> None:
    style: dict[str, Any] = {"color": THRIVE_COLOUR, "zorder": 3.5}
    axes.plot(*_broken(lines, "line"), lw=0.9, ls=(0, (3, 1)), gid="thrive", **style)
    starts = lines.drop_duplicates("line")
    axes.plot(starts["age"], starts["value"], ".", ms=3, **style)


def course_caption(chart: Chart) -> str:
    """Each sentence starts with the stop of the one before."""
    caption, later = "", f"{chart.interval:g} year{'s' * (chart.interval != 1)} later"
    if chart.points is not None and chart.points["visit"].notna().any():
        caption += ". Lines join each person's visits"
    if chart.forecasts is not None and len(chart.forecasts):
        caption += f". Each fan ends in the 95% range of their value {later}"
    if chart.thrive is not None:
        centiles = listing(f"{centile:g}" for centile in chart.thrive["centile"].unique())
        caption += (
            f". Dashed thrive lines lead from a dot to centile {centiles} of where healthy people"
            f" who start there are {later}"
        )
    return caption


def _broken(table: pd.DataFrame, line: str) -> Array:
    """Ages and values, with a gap between one line and the next."""
    breaks = np.flatnonzero(np.diff(table[line])) + 1
    return np.insert(table[["age", "value"]].to_numpy(dtype=float), breaks, np.nan, axis=0).T
