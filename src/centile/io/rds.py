"""Read an R data file as plain lists, text and numbers. R functions in it are passed over."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy from rdata.parser import parse_data

from centile.errors import InputError

LARGEST_FILE = 2**23
"""In bytes, unpacked. A published chart is about a hundredth of this."""
PLAIN = b"X\n"


class Value(NamedTuple):
    items: list[Any]
    attributes: dict[str, Value]

    @property
    def names(self) -> list[str]:
        if "dimnames" in self.attributes:
            return self.attributes["dimnames"].items[0].items
        return self.attributes["names"].items if "names" in self.attributes else []

    def named(self) -> dict[str, Any]:
        return dict(zip(self.names, self.items, strict=True))


def is_rds(content: bytes, path: Path) -> bool:
    """By its contents, since some published ones end in .gz, as tables may."""
    return path.suffix.lower() == ".rds" or content.startswith(PLAIN)


def read_rds(content: bytes, path: Path) -> Value:
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path} is not a published chart: it is over {LARGEST_FILE >> 20} MB.")
    if not content.startswith(PLAIN):
        raise InputError(f"{path} is not an R data file as saveRDS writes it by default.")
    try:
        return _value(parse_data(content, extension=".rds").object)
    # The parser has no error of its own, and fails in many ways on a damaged file.
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or holds what centile cannot read ({error})."
        ) from None


def _value(node: Any) -> Value:
    kind, attributes, pair = node.info.type.name, {}, node.attributes
    while pair is not None and pair.info.type.name == "LIST":
        attributes[_text((pair.tag.referenced_object or pair.tag).value)] = _value(pair.value[0])
        pair = pair.value[1]
    if kind in ("VEC", "STR"):
        return Value(list(map(_value if kind == "VEC" else _text, node.value)), attributes)
    if kind in ("REAL", "INT"):
        return Value(list(np.ma.filled(node.value.astype(float), np.nan)), attributes)
    return Value([], attributes)


def _text(node: Any) -> str:
    return (node.value or b"").decode()
