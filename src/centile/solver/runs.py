"""A design laid out for the compiled pass: its rows in runs, and its slots' products in bundles.

Adding to a sum in memory costs more than a product does. So each panel's rows are sorted by the
columns that they touch, and the sums over a run of like rows stay in the processor's registers.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.solver.panel import Panel

BUNDLE = 4
"""How many slots one slot multiplies at a time."""
ONES, ZEROS = 0, 1
"""Two slots that come before the design's own."""


class Runs(NamedTuple):
    """Arrays are (slots, sorted rows)."""

    values: Array
    grid_rows: Array
    grid_columns: Array
    until: Array
    """The next row at which the slot is in another column."""
    order: Array
    """Each sorted row's number in the design."""

    @classmethod
    def of(cls, panels: Sequence[Panel]) -> Runs:
        rows, slots = panels[-1].rows.stop, spans_of(panels[0])[-1].slots.stop
        kinds = float, np.uint32, np.uint32, np.uint32
        runs = cls._make([*(np.zeros((slots, rows), k) for k in kinds), np.empty(rows, np.uint32)])
        runs.values[ONES] = 1
        for panel in panels:
            parts = [np.vstack(part) for part in zip(*(own for _, own in panel.slots), strict=True)]
            order = _sorted_by_columns(parts[1])
            runs.order[panel.rows] = order + panel.rows.start
            for whole, part in zip(runs, parts, strict=False):
                whole[ZEROS + 1 :, panel.rows] = part.take(order, axis=1)
        for until, columns in zip(runs.until, runs.grid_rows, strict=True):
            ends = np.append(np.flatnonzero(columns[1:] != columns[:-1]) + 1, rows)
            until[:] = np.repeat(ends, np.diff(ends, prepend=0))
        return runs


def _sorted_by_columns(columns: Array) -> Array:
    """Slots that move together, as a spline's do, have most products. So they get the long runs."""
    moved = columns - columns[:, :1]
    starts = np.flatnonzero(np.append(True, (moved[1:] != moved[:-1]).any(axis=1)))
    sizes = np.diff(starts, append=len(columns))
    changes = np.count_nonzero(np.diff(moved[starts]), axis=1)
    return np.lexsort(moved[starts[np.lexsort([-changes, sizes])]].astype(np.int16))


class Span(NamedTuple):
    """A parameter's dense slots, or those of its group effects."""

    parameter: int
    slots: range
    grouped: bool


def spans_of(panel: Panel) -> tuple[Span, ...]:
    spans, start = list[Span](), ZEROS + 1
    for parameter, own in panel.slots:
        grouped = bool(spans) and spans[-1].parameter == parameter
        spans.append(Span(parameter, range(start, start + len(own.values)), grouped))
        start += len(own.values)
    return tuple(spans)


Bundle = tuple[int, ...]
"""A leading slot, and the BUNDLE slots that it multiplies."""


def linear_bundles(spans: Sequence[Span], parameter: int) -> Iterator[Bundle]:
    return _bundled(ONES, [k for span in spans if span.parameter == parameter for k in span.slots])


def product_bundles(spans: Sequence[Span], pair: tuple[int, int]) -> Iterator[Bundle]:
    """Each product comes once. The leader gives the row of the grid, so a group effect leads."""
    partners: dict[int, list[int]] = {}
    for position, one in enumerate(spans):
        for other in spans[: position + 1]:
            if (other.parameter, one.parameter) == pair:
                lead, rest = sorted([one, other], key=lambda s: (not s.grouped, len(s.slots)))
                for slot in lead.slots:
                    own = range(rest.slots.start, slot + 1) if one is other else rest.slots
                    partners.setdefault(slot, []).extend(own)
    for slot, others in partners.items():
        yield from _bundled(slot, others)


def _bundled(leader: int, slots: list[int]) -> Iterator[Bundle]:
    for start in range(0, len(slots), BUNDLE):
        yield leader, *(slots[start : start + BUNDLE] + [ZEROS] * BUNDLE)[:BUNDLE]
