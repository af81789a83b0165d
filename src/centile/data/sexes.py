"""Sex codes. Words for sex mean the same everywhere, and numbers do not."""

from collections.abc import Collection, Mapping

import numpy as np

from centile.data.cells import Labels, label, positions_in, relabelled
from centile.errors import InputError, listing
from centile.messages import how
from centile.options import SexCodes

_WORDS = dict.fromkeys(["f", "female", "woman", "women", "w", "girl"], "F")
_WORDS |= dict.fromkeys(["m", "male", "man", "men", "boy"], "M")
MAX_STRAYS = 0.1
"""The share of cells with a third code, such as 'unknown', that can pass as missing."""


def parse_codes(codes: SexCodes | None) -> dict[str, str]:
    """From '1=M,2=F' or a mapping."""
    if not isinstance(codes, str):
        pairs = [list(pair) for pair in (codes or {}).items()]
    else:
        pairs = [[*pair.split("=")] for pair in codes.split(",")]
    if any(len(pair) != 2 or not all(map(label, pair)) for pair in pairs):
        raise InputError(f"Cannot read the sex codes '{codes}'. Write them like 1=M,2=F.")
    return {_canonical(label(code)).casefold(): _canonical(label(sex)) for code, sex in pairs}


def _canonical(name: str) -> str:
    return _WORDS.get(name.casefold(), name)


def in_words(cells: Labels) -> bool:
    return any(name.casefold() in _WORDS for name in cells.names)


def decoded(cells: Labels, codes: Mapping[str, str]) -> Labels:
    names = [_canonical(name) for name in cells.names]
    return relabelled(cells.codes, [codes.get(name.casefold(), name) for name in names])


def reference_sexes(header: str, cells: Labels, codes: Mapping[str, str]) -> Labels:
    """At most two sexes. A few cells with another code count as missing."""
    typed, cells = cells.names, decoded(cells, codes)
    counts = cells.counts()
    kept = [name for name in cells.names if name in ("F", "M")]
    kept = kept or sorted(cells.names[k] for k in np.argsort(-counts, kind="stable")[:2])
    return without_stray_codes(header, typed, cells, kept)


def without_stray_codes(
    header: str, typed: Collection[str], cells: Labels, kept: list[str]
) -> Labels:
    """The cells with any other code become missing, if they are few."""
    sexes = positions_in(kept, cells)
    if np.count_nonzero(sexes.codes >= 0) < (1 - MAX_STRAYS) * cells.counts().sum():
        raise InputError(
            f"The sex column '{header}' has the codes {listing(typed)}. "
            + how(
                "Say what they all "
                "mean, such as --sex-codes 1=M,2=F (sex_codes= in Python), or use --sex none.",
                "sex_codes",
                "sex",
            )
        )
    return sexes


def check_sexes(header: str, cells: Labels, levels: tuple[str, ...]) -> None:
    """Refuse another coding. A stray code beside the model's own only loses its row."""
    known = {level.casefold() for level in levels}
    found = {name.casefold() for name in cells.names}
    both_in_words = known <= {"f", "m"} and bool(found & {"f", "m"})
    strays = np.count_nonzero((positions_in(list(levels), cells).codes < 0) & (cells.codes >= 0))
    few = strays <= max(1, MAX_STRAYS * len(cells.codes))
    if found <= known or (both_in_words and (few or found <= {"f", "m"})):
        return
    if known <= found and (few or len(known) == 1):
        return
    example = ",".join(f"{code}=?" for code in cells.names[:3])
    raise InputError(
        f"The sex column '{header}' has the codes {listing(cells.names)}, but the model has "
        f"{listing(levels)}. "
        + how(f"Say which is which with --sex-codes {example} (sex_codes= in Python).", "sex_codes")
    )


def check_undisputed(header: str, cells: Labels, disputed: Collection[str]) -> None:
    if found := [name for name in cells.names if name.casefold() in disputed]:
        raise InputError(
            f"The tables that this model came from disagree on what the sex code {found[0]} means. "
            + how(
                f"Say what it means in '{header}' with --sex-codes (sex_codes= in Python).",
                "sex_codes",
            )
        )
