"""One person's files from FreeSurfer, FastSurfer and THOMAS."""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from centile.data.regions import tagged


class Unreadable(ValueError):
    """A file that is cut short or malformed. Its subject is named, and the others are read."""


class Values(NamedTuple):
    names: tuple[str, ...]
    numbers: list[float]
    regions: int
    """How many of them are not whole-brain totals, which vary with the version."""


STATS_SIGNATURE = re.compile(
    rb"^# (ColHeaders|TableCol|Measure|generating_program) "
    rb"|\A(Index +SegId +[\w ]+ normRange|StructName +NumVert +[\w ]+ CurvInd) *\r?$",
    re.MULTILINE,
)
VOLUME_LISTS = re.compile(
    r"([lr]h\.(?:hippoSf|amygNuc)Volumes|ThalamicNuclei(?=.*\.volumes\.)|brainstemSs(?=.*olumes)"
    r"|nucleiVols(?=\.)).*\.(?:txt|TXT)"
)
"""Files of 'label volume' lines. The group names the kind, without its version."""

_MEASURE = re.compile(r"^# Measure ([^,\n]+), *([^,\s]+).*, *([^,\s]+), *[^,\n]+$", re.MULTILINE)
_HEAD_SIZES = ("eTIV", "ICV")
_BARE_HEADER = re.compile(r"\s*(Index\s+SegId|StructName\s+NumVert)\s")
_FIELD = re.compile(r"^# (NRows|hemi|AnnotationFile) +(.*\S)", re.MULTILINE)
_SURFACE_KINDS = {"ThickAvg": "thickness", "SurfArea": "area", "GrayVol": "volume"}
# Surface files do not count their rows, but each atlas ends on a known region.
_LAST_REGION = {"aparc": "insula", "aparc.a2009s": "S_temporal_transverse"}
_SIDES = {"lh": "Left-", "rh": "Right-", "left": "Left-", "right": "Right-"}


def head_size_in(text: str) -> float | None:
    """The eTIV in a stats file's header. All the files of one scan have the same."""
    sizes = (value for _, short, value in _MEASURE.findall(text) if short in _HEAD_SIZES)
    try:
        return float(next(sizes, ""))
    except ValueError:
        return None


def parse_stats(text: str, file_name: str = "") -> Values:
    """aseg.stats and its like, or a surface file, under the names of FreeSurfer's own tables."""
    if _BARE_HEADER.match(text):
        # The comments were stripped, so only the file's name gives the side and the atlas.
        stem = file_name.removesuffix(".stats")
        text = f"# hemi {stem[:2]}\n# AnnotationFile {stem}.annot\n# ColHeaders {text.lstrip()}"
    head, found, table = text.partition("# ColHeaders")
    head = head.replace("\r", "").replace("\xa0", " ")
    overall = {
        long if short in _HEAD_SIZES else short: value
        for long, short, value in _MEASURE.findall(head)
    }
    # brainvol.stats is nothing but totals.
    if overall and len(overall) == len(head.strip().splitlines()) and not found:
        return Values(tuple(overall), _floats(list(overall.values())), 0)
    columns, *rows = list(filter(None, map(str.split, table.splitlines()))) or [[]]
    if not rows or len(rows[-1]) < len(columns):
        raise Unreadable("is cut short")
    if set(map(len, rows)) != {len(columns)}:
        odd = next(row for row in rows if len(row) != len(columns))
        raise Unreadable(f"has {len(odd)} cells, not {len(columns)}, in '{' '.join(odd)[:40]}'")
    fields = dict(_FIELD.findall(head))
    cells = dict(zip(columns, zip(*rows, strict=True), strict=True))
    if "StructName" not in cells:
        raise Unreadable("has no StructName column")
    structures = cells["StructName"]
    if "Volume_mm3" in cells:
        if fields.get("NRows", str(len(rows))) != str(len(rows)):
            raise Unreadable(f"is cut short, with {len(rows)} of its {fields['NRows']} rows")
        atlas = "DKT" if "DKT" in head and "ctx-lh-bankssts" not in structures else ""
        names, numbers = _volume_names(structures, atlas), list(cells["Volume_mm3"])
    else:
        side = fields.get("hemi")
        if side not in ("lh", "rh") or not cells.keys() >= _SURFACE_KINDS.keys():
            raise Unreadable("has neither volumes nor a hemisphere's thicknesses")
        atlas = re.sub(r".*[lr]h\.|\.annot$", "", fields.get("AnnotationFile", ""))
        if _LAST_REGION.get("aparc" if "DKT" in atlas else atlas, structures[-1]) not in structures:
            raise Unreadable(f"is cut short after {structures[-1]}")
        atlas += ".pial" if "PialSurfArea" in overall or " pial" in head else ""
        names = _surface_names(structures, side, atlas)
        numbers = [cell for column in _SURFACE_KINDS for cell in cells[column]]
        totals = {"MeanThickness": "thickness", "WhiteSurfArea": "area"}
        if "pial" in atlas:
            del totals["WhiteSurfArea"]
        # The totals are over the atlas's regions, and one such as BA_exvivo is not all the cortex.
        own = f"_{atlas}" if atlas and not atlas.startswith(("aparc", ".pial")) else ""
        headers = {name: f"{side}_{name}{own}_{kind}" for name, kind in totals.items()}
        headers |= {name: name for name in ("BrainSegVolNotVent", "EstimatedTotalIntraCranialVol")}
        overall = {header: overall[name] for name, header in headers.items() if name in overall}
    return Values(names + tuple(overall), _floats([*numbers, *overall.values()]), len(names))


@lru_cache(maxsize=64)
def _volume_names(structures: tuple[str, ...], atlas: str) -> tuple[str, ...]:
    return tuple(tagged(name, atlas) for name in structures)


@lru_cache(maxsize=64)
def _surface_names(structures: tuple[str, ...], side: str, atlas: str) -> tuple[str, ...]:
    kinds = _SURFACE_KINDS.values()
    if atlas.endswith(".thresh"):  # These are the cores of BA_exvivo's regions, under their names.
        structures = tuple(f"{name}_thresh" for name in structures)
    return tuple(tagged(f"{side}_{name}_{kind}", atlas) for kind in kinds for name in structures)


def is_thomas(file: Path) -> bool:
    return file.name.startswith("nucleiVols")


def parse_volume_list(text: str, path: Path) -> Values:
    """The side is only in the path. THOMAS appends when it is rerun, so the last value counts."""
    rows = [cells for line in text.splitlines() if (cells := line.split())]
    if not rows or set(map(len, rows)) != {2}:
        raise Unreadable("is cut short, or is not lines of a label and a volume")
    decimals = [len(volume.partition(".")[2]) for _, volume in rows]
    if not text[-1].isspace() and decimals[-1] < min(decimals[:-1], default=0):
        raise Unreadable("is cut short in its last number")
    thomas = is_thomas(path)
    side = _SIDES.get(path.absolute().parent.name.lower() if thomas else path.name[:2], "")
    if thomas and not side:
        raise Unreadable("is not in a folder named left or right, so its side is unknown")
    volumes = {side + name: volume for name, volume in rows}
    return Values(tuple(volumes), _floats(list(volumes.values())), len(volumes))


def _floats(cells: list[str]) -> list[float]:
    try:
        return list(map(float, cells))
    except ValueError as error:
        raise Unreadable(f"holds text in place of a number ({error})") from None
