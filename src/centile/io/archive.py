"""A zip of `model.json` and NumPy arrays, which holds tagged records of plain data."""

import io
import json
import math
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from centile.arrays import Array
from centile.errors import InputError
from centile.io.files import failing_as, is_path, name_of, written
from centile.io.packing import packed, unpacked
from centile.options import File, PathLike
from centile.version import __version__

FORMAT = "centile-model"
LARGEST_HEADER = 2**27
LARGEST_MODEL = 2**34
MAX_PACKING = 200
BLOCKS = "blocks/"
"""Members under this name are archives of their own, and each has the limit to itself."""

Header = dict[str, Any]


class Record(NamedTuple):
    """What a tag in the file stands for."""

    kind: type
    keys: Mapping[str, str]
    """The attribute that each key in the file holds."""


@dataclass(frozen=True)
class Format:
    records: Mapping[str, Record]
    migrations: Sequence[Callable[[Header], Header]]
    """From each version to the next."""

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def write(self, file: File, body: Mapping[str, object], blocks: Iterable[Path] = ()) -> None:
        arrays: dict[str, Array] = {}
        header = {"format": FORMAT, "format_version": self.version, "software_version": __version__}
        header |= {name: self._encoded(value, name, arrays) for name, value in body.items()}
        # ZipInfo's fixed date makes the same model the same bytes.
        with written(file) as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header))
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                    npy.write_array(member, np.ascontiguousarray(array), (1, 0), allow_pickle=False)
            for k, block in enumerate(blocks):
                info = zipfile.ZipInfo(f"{BLOCKS}{k}.centile")
                with (
                    block.open("rb") as source,
                    archive.open(info, "w", force_zip64=True) as member,
                ):
                    shutil.copyfileobj(source, member, 2**22)

    @cached_property
    def _tags(self) -> dict[type, str]:
        return {record.kind: tag for tag, record in self.records.items()}

    def _encoded(self, value: Any, place: str, arrays: dict[str, Array]) -> Any:
        if isinstance(value, np.ndarray):
            arrays[f"{place}.npy"], packing = packed(value)
            return {"type": "array", "file": f"{place}.npy"} | packing
        if isinstance(value, list | tuple):
            return [self._encoded(item, f"{place}.{k}", arrays) for k, item in enumerate(value)]
        if isinstance(value, Mapping):
            return {"type": "map", "items": self._encoded(list(value.items()), place, arrays)}
        if (tag := self._tags.get(type(value))) is None:
            return value.item() if isinstance(value, np.generic) else value
        return {"type": tag} | {
            key: self._encoded(getattr(value, name), f"{place}.{key}", arrays)
            for key, name in self.records[tag].keys.items()
        }

    def read(self, archive: zipfile.ZipFile, name: object) -> Header:
        members = archive.infolist()
        size = sum(info.file_size for info in members if not info.filename.startswith(BLOCKS))
        if size > LARGEST_MODEL or archive.getinfo("model.json").file_size > LARGEST_HEADER:
            raise InputError(f"{name} is too large; a model's limit is {LARGEST_MODEL >> 30} GB.")
        # Packed members could unfold to far more than the file's size.
        if size > MAX_PACKING * sum(info.compress_size for info in members):
            raise InputError(f"{name} is too large once unpacked to be a centile model.")
        header = json.loads(archive.read("model.json"))
        if header["format"] != FORMAT or (version := header["format_version"]) < 1:
            raise ValueError("another format")
        if version > self.version:
            raise InputError(
                f"{name} has format version {version}, and this centile reads up to "
                f"{self.version}. Upgrade centile."
            )
        for migrate in self.migrations[version - 1 :]:
            header = migrate(header)
        unread = set(archive.namelist())
        return {key: self._decoded(value, archive, unread) for key, value in header.items()}

    def _decoded(self, value: Any, archive: zipfile.ZipFile, unread: set[str]) -> Any:
        if isinstance(value, list):
            return tuple(self._decoded(item, archive, unread) for item in value)
        if not isinstance(value, dict):
            return value
        if (tag := value["type"]) == "array":
            # Each is read once, so that a small file cannot unfold into a huge model.
            unread.remove(value["file"])
            return unpacked(_array(archive, value["file"]), value)
        parts = {key: self._decoded(value[key], archive, unread) for key in value.keys() - {"type"}}
        if tag == "map":
            return dict(parts["items"])
        kind, keys = self.records[tag]
        return kind(**{keys[key]: part for key, part in parts.items()})


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    info = archive.getinfo(name)
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{name} has the wrong size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def is_archive(path: PathLike) -> bool:
    """By its contents: a workbook is a zip too, and other programs also write a model.json."""
    try:
        with opened_archive(path) as archive, archive.open("model.json") as header:
            return FORMAT.encode() in header.read(LARGEST_HEADER)
    except InputError:
        return False


def check_model_output(file: File | None) -> None:
    """A model may replace another model or an empty file, and nothing else."""
    if not is_path(file):
        return
    with failing_as(f"write {file}"):
        if (path := Path(file)).is_dir():
            raise InputError(f"A model is one file, and {path} is a folder.")
        if path.is_file() and path.stat().st_size and not is_archive(path):
            raise InputError(
                f"{path} is not a centile model, so a model will not replace it. Write somewhere "
                "else, or delete it first."
            )


def inner_archive(archive: zipfile.ZipFile, k: int) -> zipfile.ZipFile:
    info = archive.getinfo(f"{BLOCKS}{k}.centile")
    if info.file_size > min(LARGEST_MODEL, info.compress_size):
        raise ValueError("a block is packed, or too large")
    return zipfile.ZipFile(io.BytesIO(archive.read(info)))


@contextmanager
def opened_archive(file: File) -> Iterator[zipfile.ZipFile]:
    """Whatever goes wrong inside is the file's fault."""
    path = name_of(file)
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        *(ValueError, LookupError, TypeError, AttributeError, AssertionError),
    ) as error:
        raise InputError(f"{path} is not a centile model, or is damaged ({error}).") from None
