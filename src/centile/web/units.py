"""Other units that a table may be in, and a copy of it in FreeSurfer's."""

from collections.abc import Mapping

import pandas as pd

from centile.data.cells import holds_numbers, numbers
from centile.data.regions import ICV, STIV, region

VOLUMES = {"mm³": 1, "ml (cm³)": 1e3, "litres": 1e6}
UNITS: dict[str, Mapping[str, float]] = {
    "volume": VOLUMES,
    "head size": VOLUMES,
    "area": {"mm²": 1, "cm²": 100},
    "thickness": {"mm": 1, "cm": 10, "µm": 1e-3},
}
"""For each kind of column, the factor to the first unit, which is FreeSurfer's."""
NEAR = 3
"""Values in the right unit are within so many times the typical one."""


def columns_by_kind(frame: pd.DataFrame) -> dict[str, list[str]]:
    """A guard names only the columns that it is sure of, but all of a kind share their unit."""
    kinds: dict[str, list[str]] = {kind: [] for kind in UNITS}
    for header, values in frame.items():
        known = region(header)
        # A ratio of two volumes has no unit.
        if known and known.kind in kinds and "-to-" not in known.structure:
            kind = "head size" if known in (ICV, STIV) else known.kind
            kinds[kind] += [header] * holds_numbers(values)
    return {kind: headers for kind, headers in kinds.items() if headers}


def likely_units(frame: pd.DataFrame, typical: Mapping[str, float]) -> dict[str, str]:
    """To offer for every kind at once, since a guard stops at the first that is wrong."""
    usual, found = {region(name): value for name, value in typical.items() if value > 0}, {}
    for kind, headers in columns_by_kind(frame).items():
        known = [header for header in headers if region(header) in usual]
        ratios = [pd.Series(numbers(frame[h])).median() / usual[region(h)] for h in known]
        ratio = pd.Series(ratios, dtype=float).median()
        for unit, factor in list(UNITS[kind].items())[1:]:
            if 1 / NEAR < ratio * factor < NEAR:
                found[kind] = unit
    return found


def converted(frame: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
    frame = frame.copy()
    for kind, headers in columns_by_kind(frame).items():
        for header in headers if kind in units else ():
            frame[header] = (numbers(frame[header]) * UNITS[kind][units[kind]]).round(9)
    return frame
