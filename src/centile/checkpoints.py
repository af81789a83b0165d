"""Keep finished pieces of a long run on disk, so that an interrupted run carries on."""

import hashlib
import secrets
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from centile.arrays import Array
from centile.version import __version__


def fingerprint(inputs: tuple[object, ...]) -> str:
    digest = hashlib.sha256(__version__.encode())
    for part in inputs:
        text = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        digest.update(b"%d:" % len(text))
        digest.update(text)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoints:
    folder: Path | None
    """None keeps nothing."""

    @classmethod
    def inside(cls, output: str | PathLike[str] | None) -> Checkpoints:
        return cls(None if output is None else Path(output).absolute() / "unfinished")

    def get(
        self, inputs: tuple[object, ...], compute: Callable[[], dict[str, Array]]
    ) -> dict[str, Array]:
        """A piece is named by everything that it depends on, so no other run can be given it."""
        if self.folder is None:
            return compute()
        path = self.folder / f"{fingerprint(inputs)}.npz"
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as saved:
            return dict(saved)
        arrays = compute()
        temporary = path.with_name(f"{secrets.token_hex(8)}.npz")
        # Failing to keep a piece only costs the chance to resume.
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            np.savez(temporary, **arrays)  # type: ignore[arg-type]
            temporary.replace(path)
        return arrays

    def clear(self) -> None:
        if self.folder is not None and self.folder.is_dir():
            for path in self.folder.glob("*.npz"):
                path.unlink()
            with suppress(OSError):
                self.folder.rmdir()
