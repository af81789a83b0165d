"""Fetch published files into the cache. Nothing else in centile touches the network."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

lazy import pooch

from centile.errors import InputError, counted
from centile.io.files import failing_as
from centile.messages import how
from centile.notes import tracked

CACHE, MIRROR = "CENTILE_CACHE", "CENTILE_MIRROR"
"""Environment variables, for another folder and for a server that stands in for HOST."""
HOST = "https://raw.githubusercontent.com"
TIMEOUT = 15.0
"""In seconds of silence."""
MAX_LISTED = 8


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE) or pooch.os_cache("centile")).expanduser()


@dataclass(frozen=True)
class Download:
    """Files of a repository on GitHub, at one commit."""

    name: str
    repository: str
    commit: str

    @property
    def folder(self) -> Path:
        return cache_folder() / self.name

    def checksums(self) -> dict[str, str]:
        """By path in the repository."""
        lines = Path(__file__).with_name(f"{self.name}.sha256").read_text("utf-8").splitlines()
        return {path: checksum for checksum, path in map(str.split, lines)}

    def file(self, path: str) -> Path:
        return self.folder / PurePosixPath(path).name

    def address(self, path: str) -> str:
        host = os.environ.get(MIRROR, "").rstrip("/") or HOST
        return f"{host}/{self.repository}/{self.commit}/{path}"

    def missing(self) -> list[str]:
        return [path for path in self.checksums() if not self.file(path).is_file()]

    def fetched(self) -> list[Path]:
        """A file that is there and right is kept, so a run that was cut short goes on."""
        with failing_as(f"keep norms in {self.folder} (set {CACHE} to choose another folder)"):
            self.folder.mkdir(parents=True, exist_ok=True)
        checksums, logger = self.checksums(), pooch.get_logger()
        downloader, level = pooch.HTTPDownloader(timeout=TIMEOUT), logger.level
        logger.setLevel(logging.WARNING)
        try:
            for path in tracked(checksums, len(checksums), f"Fetching {self.name}", True):
                name, checksum = self.file(path).name, checksums[path]
                pooch.retrieve(self.address(path), checksum, name, self.folder, None, downloader)
        except (OSError, ValueError) as error:
            raise InputError(self._by_hand(path, error)) from None
        finally:
            logger.setLevel(level)
        return list(map(self.file, checksums))

    def _by_hand(self, failed: str, error: Exception) -> str:
        if isinstance(error, OSError):
            cause = f"failed ({error.strerror or type(error).__name__})"
            if (response := getattr(error, "response", None)) is not None:
                cause = f"failed ({response.status_code} {response.reason})"
        else:
            cause = "gave a file that is not the published one (its checksum differs)"
        wanted = list(dict.fromkeys([failed, *self.missing()]))
        if len(wanted) > MAX_LISTED:
            folder = PurePosixPath(failed).parent
            files = (
                f"the FIT_ files of the folder {folder}, which are in\n"
                f"  https://github.com/{self.repository}/archive/{self.commit}.zip"
            )
        else:
            files = "\n  ".join([f"{counted(len(wanted), 'file')}:", *map(self.address, wanted)])
        return (
            f"Cannot get the norms '{self.name}', as the download of {self.file(failed).name} "
            f"{cause}. On a machine that is online, fetch {files}\n"
            f"Put them in {self.folder} and try again."
            + how(
                " Or make a model file from a folder with "
                f"all of the files: centile import FOLDER -o {self.name}.centile",
                "model",
            )
        )
