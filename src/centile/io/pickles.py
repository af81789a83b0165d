"""Read pickles as plain data, from a zip. Nothing that a pickle names is imported or run.

Even NumPy's names get stand-ins, so that it sees nothing of a file but a buffer of numbers.
"""

import io
import pickle
import pickletools
import re
import zipfile
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from centile.arrays import Array
from centile.errors import InputError

LARGEST_ZIP, LARGEST_PICKLE = 2**29, 2**24
"""In bytes, unpacked. The largest published set of charts is a quarter of the first."""
_PLAIN_NUMBERS = re.compile(r"[biuf][1248]")


class Refused(pickle.UnpicklingError):
    """The pickle holds something other than data."""


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not _PLAIN_NUMBERS.fullmatch(code):
            raise Refused("an array of something other than plain numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """`np.asarray` gives its numbers."""

    def __init__(self, *_: object) -> None:
        self.values: Array = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, by_columns, buffer = state
        order: Any = "F" if by_columns else "C"
        self.values = np.frombuffer(buffer, kind.dtype).reshape(shape, order=order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)


def _scalar(kind: _Dtype, buffer: bytes) -> object:
    return np.frombuffer(buffer, kind.dtype).item()


_NUMPY: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Array,
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _Array for core in ("core", "_core")},
    **{(f"numpy.{core}.multiarray", "scalar"): _scalar for core in ("core", "_core")},
}


class _Unpickler(pickle.Unpickler):
    classes: Collection[str] = ()

    def find_class(self, module: str, name: str) -> Any:
        # Each is made afresh, since a pickle can set attributes on whatever it is given.
        if (module, name) in _NUMPY:
            return partial(_NUMPY[module, name])
        if name in self.classes:
            return type(name, (), {})
        raise Refused(f"the name {module}.{name}")


def read_pickle(archive: zipfile.ZipFile, name: str, classes: Collection[str] = ()) -> Any:
    """An object of one of `classes`, from any module, becomes a bare holder of its attributes."""
    info, place = archive.getinfo(name), f"{name} in {archive.filename}"
    if info.file_size > LARGEST_PICKLE:
        raise InputError(f"{place} is over the limit of {LARGEST_PICKLE >> 20} MB.")
    try:
        with archive.open(info) as member:
            content = member.read(info.file_size)  # Without a size, a false one is no limit.
        for code, argument, _ in pickletools.genops(content):
            # Extension codes can get past find_class, and a far place in the memo takes gigabytes.
            far = code.name.endswith("PUT") and int(argument or 0) > len(content)
            if far or code.name.startswith("EXT"):
                raise Refused(f"the instruction {code.name}")
        unpickler = _Unpickler(io.BytesIO(content))
        unpickler.classes = classes
        return unpickler.load()
    except Refused as error:
        raise InputError(
            f"{place} is refused, because it holds {error}. Only plain data is read from a pickle."
        ) from None
    # A damaged pickle can fail in any way.
    except Exception as error:
        raise InputError(f"{place} is damaged ({error}).") from None


def opened_zip(content: bytes, name: str) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{name} is not a zip file, or is cut short ({error}).") from None
    archive.filename, members = name, archive.infolist()
    if sum(info.file_size for info in members) > LARGEST_ZIP:
        raise InputError(f"{name} is over the limit of {LARGEST_ZIP >> 20} MB, once unpacked.")
    # Python cannot stop the other methods at a size.
    if {info.compress_type for info in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise InputError(f"{name} is not packed in the usual way. Zip it again, with deflate.")
    return archive
