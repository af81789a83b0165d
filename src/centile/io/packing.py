"""Store an array in fewer bytes, with nothing lost."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from centile.arrays import Array

FEWEST_BYTES = 1_024


def packed(array: Array) -> tuple[Array, dict[str, Any]]:
    """And the keys that `unpacked` needs."""
    if array.nbytes < FEWEST_BYTES:
        return array, {}
    width = array.shape[-1]
    if array.dtype == bool:
        return np.packbits(array, axis=-1), {"packing": "bits", "width": width}
    if array.ndim == 3 and array.shape[1] == width and np.array_equal(array, array.mT):
        lower = array.reshape(len(array), -1).compress(np.tri(width, dtype=bool).ravel(), axis=1)
        return lower, {"packing": "triangle", "width": width}
    return array, {}


def unpacked(array: Array, keys: Mapping[str, Any]) -> Array:
    if "packing" not in keys:
        return array
    packing, width, stored = keys["packing"], keys["width"], array.shape[-1]
    if packing == "bits" and stored == -(-width // 8):
        return np.unpackbits(array, axis=-1, count=width).view(bool)
    if packing == "triangle" and len(array) and stored == width * (width + 1) // 2:
        places = np.zeros((width, width), dtype=np.intp)
        places[np.tril_indices(width)] = np.arange(stored)
        return array.take(np.maximum(places, places.T), axis=1)
    raise ValueError("an array is wrongly packed")
