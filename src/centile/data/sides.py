"""Left and right pairs of measures, and the laterality indices and sums that they give."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.headers import meaning
from centile.data.regions import is_anatomy, region
from centile.data.table import Table
from centile.errors import InputError, listing

INDEX, SUM = "LI", "Sum"
LOPSIDED = 30
"""No real side is this many times the other."""
_DERIVED = re.compile(rf"({INDEX}|{SUM})\((.+)\)")
_SIDED = re.compile(
    r"(?P<before>left|right|lh|rh|l|r)[\W_]+(?P<rest>.+)|(?P<first>.+?)[\W_]+(?P<after>left|right|lh|rh|l|r)",
    re.IGNORECASE,
)


class Pair(NamedTuple):
    name: str
    left: str
    right: str


def _key(stem: str) -> Hashable:
    return meaning(f"Left-{stem}")


def _split(name: str) -> tuple[str, str] | None:
    """The name without its side, and the side's initial."""
    known, match = region(name), _SIDED.fullmatch(name)
    stem = match and (match["rest"] or match["first"])
    if known is None:
        return match and (str(stem), (match["before"] or match["after"])[0].lower())
    if known.side is None:
        return None
    left = known._replace(side="left")
    usual = "_".join(filter(None, [known.structure, known.kind]))
    tagged = usual.replace(known.structure, f"{known.structure}_{known.atlas}")
    stems = (
        guess for guess in (stem, known.structure, usual, tagged) if guess and _key(guess) == left
    )
    return next(stems, usual), known.side[0]


def side_pairs(names: Iterable[str]) -> list[Pair]:
    sides: dict[Hashable, dict[str, tuple[str, str]]] = {}
    for name in names:
        if found := _split(name):
            sides.setdefault(_key(found[0]), {}).setdefault(found[1], (found[0], name))
    return [Pair(*pair["l"], pair["r"][1]) for pair in sides.values() if len(pair) == 2]


def derived_names(measures: Sequence[str], laterality: bool, bilateral: bool) -> list[str]:
    if not (found := side_pairs(measures)):
        raise InputError(f"No measure has both a left and a right, among {listing(measures)}.")
    kinds = [INDEX] * laterality + [SUM] * bilateral
    return [f"{kind}({pair.name})" for kind in kinds for pair in found]


def is_derived(name: str) -> bool:
    return bool(_DERIVED.fullmatch(name))


def derivation(name: str) -> tuple[str, str] | None:
    """LI(Thalamus) gives LI and Thalamus."""
    return (match[1], match[2]) if (match := _DERIVED.fullmatch(name)) else None


def lopsided(left: Array, right: Array) -> Array:
    return np.asarray(np.maximum(left, right) > LOPSIDED * np.minimum(left, right))


@np.errstate(all="ignore")
def with_derived(table: Table, names: Iterable[str]) -> Table:
    """Adds those of the names like LI(Thalamus) that the table lacks, but has both sides of."""
    wanted = [match for name in names if name not in table and (match := _DERIVED.fullmatch(name))]
    if not wanted:
        return table
    whole = table.everyone()
    real = (name for name in table.names if not (region(name) and table.is_placeholder(name)))
    known, columns = {_key(pair.name): pair for pair in side_pairs(real)}, {}
    for match in wanted:
        if pair := known.get(_key(match[2])):
            left, right = whole.numbers(pair.left), whole.numbers(pair.right)
            # What is made from a side that cannot be real would look like disease.
            signed = np.count_nonzero(np.minimum(left, right) < 0) > max(len(left) / 3, 2)
            if is_anatomy(pair.left) and not signed:
                left = np.where(lopsided(left, right), np.nan, left)
            index = np.where(left + right > 0, (left - right) / (left + right), np.nan)
            columns[match[0]] = index if match[1] == INDEX else left + right
    return table.changed(pd.DataFrame(columns)) if columns else table
