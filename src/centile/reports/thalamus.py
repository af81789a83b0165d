"""A schematic of the thalamic nuclei, in THOMAS's and FreeSurfer's divisions.

Each thalamus is an egg, cut into patches that keep their neighbours but not their sizes.
"""

from functools import cache
from typing import Any

import numpy as np

from centile.arrays import Array

WIDTH, HEIGHT = 1000, 240
FRONT, LENGTH, MIDDLE, HALF_WIDTH, RIM = 14, 420, 118, 88, 9
# A nucleus, its label, and its patch: from front to back, and from medial to lateral, in percent.
_PATCHES = {
    "THOMAS": """
        2-AV AV 0 20 0 48; 4-VA VA 0 20 48 100; 12-MD-Pf MD-Pf 20 56 0 48; 11-CM CM 56 71 0 48;
        5-VLa VLa 20 33 48 100; 6-VLP VLP 33 56 48 100; 7-VPL VPL 56 71 48 100;
        8-Pul Pulvinar 71 100 0 100""",
    "FreeSurfer": """
        AV AV 0 17 0 52; VA VA 0 17 52 100; Pt Pt 17 30 0 15; MV(Re) Re 30 44 0 15;
        CeM CeM 44 58 0 15; Pf Pf 58 72 0 22; Pc Pc 17 28 15 43; MDm MDm 28 58 15 30;
        MDl MDl 28 58 30 43; CM CM 58 72 22 55; VAmc VAmc 17 32 43 68; CL CL 32 58 43 55;
        LD LD 32 50 55 68; LP LP 50 72 55 68; VLa VLa 17 32 68 100; VLp VLp 32 48 68 100;
        VM VM 48 58 68 100; VPL VPL 58 72 68 100; PuA PuA 72 83 0 45; PuM PuM 83 100 0 68;
        PuL PuL 72 83 45 100; PuI PuI 83 100 68 100""",
}
# Those that lie outside the egg, and their centres.
_SATELLITES = {
    "THOMAS": "9-LGN LGN 408 214; 10-MGN MGN 462 182; 13-Hb Hb 428 30; 14-MTT MTT 36 30",
    "FreeSurfer": "LGN LGN 408 214; MGN MGN 462 182; L-Sg L-Sg 428 30",
}
WHOLE = {"THOMAS": "1-THALAMUS", "FreeSurfer": "Whole_thalamus"}


def _on_egg(along: Array, across: Array, rim: float = 0) -> Array:
    """(points; x and y). It is narrower at the front."""
    half = (HALF_WIDTH * (0.88 + 0.24 * along) + rim) * (1 - np.abs(2 * along - 1) ** 2.6) ** 0.42
    x = FRONT - rim + (LENGTH + 2 * rim) * along
    return np.column_stack([x, MIDDLE + half * (2 * across - 1)])


def _patch(front: float, back: float, medial: float, lateral: float, rim: float = 0) -> Array:
    # Points crowd towards the poles, where the outline bends most.
    along = (1 - np.cos(np.linspace(0, np.pi, 49))) / 2
    along = np.r_[front, along[(along > front) & (along < back)], back]
    return _on_egg(np.r_[along, along[::-1]], np.repeat([medial, lateral], len(along)), rim)


@cache
def schematic(names: str) -> dict[str, Any]:
    """In the form of the outlines in atlases.json."""
    parts = [(WHOLE[names], "", _patch(0, 1, 0, 1, RIM), np.zeros(2))]
    for nucleus, label, *edges in map(str.split, _PATCHES[names].split(";")):
        front, back, medial, lateral = np.array(edges, dtype=float) / 100
        centre = _on_egg(np.array([front + back]) / 2, np.array([medial + lateral]) / 2)[0]
        parts.append((nucleus, label, _patch(front, back, medial, lateral), centre))
    turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for nucleus, label, *place in map(str.split, _SATELLITES[names].split(";")):
        centre = np.array(place, dtype=float)
        oval = centre + np.column_stack([27 * np.cos(turn), 16 * np.sin(turn)])
        parts.append((nucleus, label, oval, centre))
    shapes, labels = {}, []
    for side, origin, way in (("left", 0, 1), ("right", WIDTH, -1)):
        for nucleus, label, points, (x, y) in parts:
            corners = (f"{origin + way * a:.1f} {b:.1f}" for a, b in points.tolist())
            shapes[f"{side} {nucleus}"] = f"M{' '.join(corners)}z"
            labels += [(round(origin + way * x), round(y) + 5, label)] * bool(label)
        notes = [
            (224, 15, "medial"),
            (40, 205, "front"),
            (224, 235, f"{side.title()} (the rim is the whole thalamus)"),
        ]
        labels += [(origin + way * x, y, text) for x, y, text in notes]
    return {"width": WIDTH, "height": HEIGHT, "labels": labels, "shapes": shapes}
