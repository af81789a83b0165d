"""Maps on the brain: which measure each outline of an atlas shows."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from centile.arrays import Array
from centile.data.plain_names import plain_name
from centile.data.regions import region
from centile.errors import number
from centile.reports.figures import colour_scale, fills_of
from centile.reports.page import Page, resource
from centile.reports.thalamus import WHOLE, schematic

# Each atlas's title and outlines. DKT and pial regions are near enough to DK's for a key.
_ATLASES = {
    "DK": ("Desikan-Killiany", "DK"),
    "DKT": ("Desikan-Killiany-Tourville", "DK"),
    "pial": ("Desikan-Killiany pial", "DK"),
    "Destrieux": ("Destrieux", "Destrieux"),
    "aseg": ("Subcortical (aseg)", "aseg"),
    "THOMAS": ("Schematic of thalamic nuclei (THOMAS),", "THOMAS"),
    "subregions": ("Schematic of thalamic nuclei (FreeSurfer),", "FreeSurfer"),
}
# Other tools' names for structures that aseg has.
_IN_ASEG = {"26-Acc": "Accumbens", "27-Cau": "Caudate", "31-Put": "Putamen", "33-GP": "Pallidum"}
_IN_ASEG |= {"34-Amy": "Amygdala", "Whole_amygdala": "Amygdala"}
_IN_ASEG |= {"Whole_hippocampus": "Hippocampus", "Whole_brainstem": "Brain-Stem"}


def add_maps(
    page: Page, title: str, measures: Sequence[str], values: Array, limits: tuple[float, float]
) -> None:
    """Values on the brain, for the atlases that can be drawn."""
    scale, marks = colour_scale(limits), np.linspace(*limits, 5)
    scale.set_array(values)
    tips = [
        f"{plain_name(name)}: {number(value)}" for name, value in zip(measures, values, strict=True)
    ]
    key = [(fill, number(v, 2)) for fill, v in zip(fills_of(scale, marks), marks, strict=True)]
    look = {"fills": fills_of(scale, values), "tips": tips, "key": key, "scale": scale}
    for brain in brains(measures):
        page.add("brain", brain=brain, title=f"{title}: {brain.title}", subject=title, **look)


class Brain(NamedTuple):
    title: str
    width: int
    """Of the SVG viewBox, which starts at 0 0."""
    height: int
    shapes: list[tuple[str, int | None]]
    """SVG path data, and the position of the measure that it shows; None if it shows none."""
    labels: list[tuple[int, int, str]]
    """The x of a text's centre, the y of its baseline, and the text."""


@cache
def _outlines() -> dict[str, Any]:
    """Shapes are keyed by side and structure, or by structure alone on the midline."""
    return json.loads(resource("atlases.json")) | {names: schematic(names) for names in WHOLE}


def brains(measures: Sequence[str]) -> list[Brain]:
    """One picture for each atlas and kind (thickness, area, volume) that the measures cover."""
    shown: dict[tuple[str, str | None], dict[str, int]] = {}
    known = [(k, found) for k, name in enumerate(measures) if (found := region(name))]
    # A structure's own measure has the first claim to its shape.
    for position, found in sorted(known, key=lambda pair: pair[1].structure in _IN_ASEG):
        if found.structure in _IN_ASEG:
            found = found._replace(structure=_IN_ASEG[found.structure], atlas="aseg")
        if found.atlas not in _ATLASES:
            continue
        key = f"{found.side} {found.structure}" if found.side else found.structure
        # A paired structure with no side has no shape: it may be a sum, a mean or either side.
        if key in _outlines()[_ATLASES[found.atlas][1]]["shapes"]:
            shown.setdefault((found.atlas, found.kind), {}).setdefault(key, position)
    for (atlas, _), positions in shown.items():
        if whole := WHOLE.get(_ATLASES[atlas][1]):
            for side in ("left", "right"):
                if (k := shown.get(("aseg", "volume"), {}).get(f"{side} Thalamus")) is not None:
                    positions.setdefault(f"{side} {whole}", k)
    return [_brain(atlas, kind, positions) for (atlas, kind), positions in shown.items()]


def _brain(atlas: str, kind: str | None, positions: dict[str, int]) -> Brain:
    title, drawn_on = _ATLASES[atlas]
    outlines = _outlines()[drawn_on]
    return Brain(
        f"{title} {kind}" if kind else title,
        outlines["width"],
        outlines["height"],
        [(path, positions.get(key)) for key, path in outlines["shapes"].items()],
        [(x, y, text) for x, y, text in outlines["labels"]],
    )
