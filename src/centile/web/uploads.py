"""Keep dropped files, folders and zips inside one folder, and within the limits."""

import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import IO

from centile.errors import InputError, listing
from centile.io import folders
from centile.io.files import failing_as
from centile.io.stats_files import head_size_in

MAX_BYTES, MAX_FILES, MAX_DEPTH = 500 * 2**20, 20_000, 16
LIMITS = {
    "bytes": MAX_BYTES,
    "files": MAX_FILES,
    "words": f"{MAX_BYTES >> 20} MB and {MAX_FILES:,} files at a time",
}
WANTED = re.compile(
    r"\.(stats|csv|tsv|txt|table|xlsx|parquet|json)(\.gz)?$|(^|/)(aseg|[lr]h\.aparc)[^/]*/[^/.]+$",
    re.IGNORECASE,
)
"""What is taken from a folder, whose images may be gigabytes. The browser goes by it too."""
LONE_SUBJECT = "subject"
SUBJECT_NAME = re.compile(rb"^# subjectname +(.*\S)", re.MULTILINE)


def receive(files: Iterable[tuple[str, IO[bytes]]], folder: Path) -> list[str]:
    """All of them or none. It returns what the user should know of how they were kept."""
    replaced: list[str] = []
    with failing_as("keep those files"), tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        batch = _Batch(Path(staging), folder)
        for name, stream in files:
            path = _inside(name)
            if path.suffix.lower() == ".zip" and len(path.parts) == 1:
                batch.unzip(path, stream)
            elif len(path.parts) == 1 or _is_wanted(path):
                batch.add(path, stream)
        if not batch.files:
            raise InputError("There are no tables or stats files in that.")
        batch.reunite()
        _lift_tables(batch.folder)
        folder.mkdir(exist_ok=True)
        for entry in batch.folder.iterdir():
            old, loose = folder / entry.name, entry.name in batch.subjects and entry.is_dir()
            clashes = _clashes(entry, old) if loose else [entry.name] * old.exists()
            replaced += clashes
            # A second file of any kind is someone else's, unless the head sizes say otherwise.
            if loose and (not clashes or (_head_size(entry) and _head_size(old))):
                shutil.copytree(entry, old, dirs_exist_ok=True)
            else:
                remove(old)
                entry.rename(old)
    if replaced:
        batch.notices.append(
            f"The new {listing(sorted(replaced))} replaced "
            f"{'earlier ones' if replaced[1:] else 'an earlier one'} of the same name. To keep "
            "both, rename one, or drop the folders that hold them."
        )
    return batch.notices


def remove(entry: Path) -> None:
    if entry.is_dir():
        shutil.rmtree(entry)
    else:
        entry.unlink(missing_ok=True)


def _clashes(new: Path, old: Path) -> list[str]:
    """The names of the files that both folders have."""
    files = (file for file in new.rglob("*") if file.is_file())
    return [file.name for file in files if (old / file.relative_to(new)).exists()]


def _head_size(subject: Path) -> float | None:
    files = (file for file in sorted(subject.glob("stats/*.stats")) if file.is_file())
    sizes = (head_size_in(file.read_text("latin-1")) for file in files)
    return next(filter(None, sizes), None)


def _inside(name: str) -> PurePosixPath:
    """A relative path that any system takes, and that cannot lead upwards."""
    cleaned = re.sub(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]', "_", name)
    parts = [part.strip() for part in re.split(r"[/\\]", cleaned) if part.strip(". ")]
    if len(parts) > MAX_DEPTH:
        raise InputError(f"The limit is {MAX_DEPTH} folders inside one another.")
    return PurePosixPath(*parts or ["file"])


def _subject_in(head: bytes) -> str:
    found = SUBJECT_NAME.search(head)
    name = _inside(found[1].decode(errors="replace")).name[:100] if found else LONE_SUBJECT
    # A folder of such a name would be passed over, or taken for part of a subject.
    reserved = name.lower() in folders.SUBJECT_PARTS or folders.TEMPLATES.fullmatch(name)
    return f"{LONE_SUBJECT}-{name}" if reserved else name


def _is_wanted(path: PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return not hidden and bool(WANTED.search(str(path)))


class _Batch:
    def __init__(self, folder: Path, earlier: Path) -> None:
        self.folder, self.earlier, self.files, self.size = folder, earlier, 0, 0
        self.notices: list[str] = []
        self.subjects: set[str] = set()
        """The folders that were made for loose files."""
        self.from_inside = False
        """Whether the files that name nobody came in a subject's stats or mri folder."""

    def add(self, path: PurePosixPath, stream: IO[bytes]) -> None:
        part = stream.read(2**20)
        # A person's ID is the name of their folder, so loose stats files need one.
        if path.parts[0] in folders.SUBJECT_PARTS or folders.STATS_FILES.fullmatch(str(path)):
            self.subjects.add(subject := self._owner(path.name, part))
            self.from_inside |= subject == LONE_SUBJECT and len(path.parts) > 1
            path = PurePosixPath(subject, *["stats"] * (len(path.parts) == 1), path)
        target = self.folder / path
        if target.is_file():
            raise InputError(f"Two files are called {path.name}. Drop the folders that hold them.")
        target.parent.mkdir(parents=True, exist_ok=True)
        self.files += 1
        with target.open("wb") as file:
            # What is written is counted, since a zip may lie about its sizes.
            while self.size <= MAX_BYTES and part:
                self.size += file.write(part)
                part = stream.read(2**20)
        if self.size > MAX_BYTES or self.files > MAX_FILES:
            raise InputError(f"That is too much, unpacked. The limit is {LIMITS['words']}.")

    def _owner(self, file: str, head: bytes) -> str:
        """Some pipelines give everyone the same name, but no two people have one head size."""
        name, size = _subject_in(head), head_size_in(head.decode("latin-1"))
        subject, count = name, 1
        if not size:
            second = f"{name} (2)"
            if second in self.subjects or (self.earlier / second).exists():
                raise InputError(f"{file} could be either person's. Drop each person's folder.")
            return name
        while other := _head_size(self.folder / subject) or _head_size(self.earlier / subject):
            if math.isclose(size, other, rel_tol=1e-5):
                return subject
            subject = f"{name} ({(count := count + 1)})"
        if count > 1:
            self.notices.append(
                f"{file} gives another head size (eTIV) than the other files with its subject "
                f"name. So it is kept apart, as a separate person called “{subject}”."
            )
        return subject

    def reunite(self) -> None:
        """Lists of volumes name nobody, and belong with the stats files that they came among."""
        named, rest = [*self.subjects - {LONE_SUBJECT}], self.folder / LONE_SUBJECT
        if self.from_inside and len(named) == 1 and not _clashes(rest, self.folder / named[0]):
            shutil.copytree(rest, self.folder / named[0], dirs_exist_ok=True)
            remove(rest)

    def unzip(self, path: PurePosixPath, stream: IO[bytes]) -> None:
        try:
            with zipfile.ZipFile(stream) as archive:
                members = {_inside(m.filename): m for m in archive.infolist() if not m.is_dir()}
                names = list(filter(_is_wanted, members))
                wrapped = len({name.parts[0] if name.parts[1:] else name for name in names}) == 1
                for name in names:
                    # Other methods of packing unpack each part whole, whatever its size.
                    if members[name].compress_type > zipfile.ZIP_DEFLATED:
                        raise NotImplementedError
                    with archive.open(members[name]) as member:
                        self.add(name if wrapped else _inside(path.stem) / name, member)
        except InputError, OSError:
            raise
        except Exception:  # Damage shows as an error of any of six kinds.
            raise InputError(
                f"{path} is damaged, needs a password, or is packed in an unusual way. Unpack it "
                "yourself, and drop the folder here."
            ) from None


def _lift_tables(folder: Path) -> None:
    """centile reads no table in a folder of subjects, so the ages there become a file beside it."""
    for entry in [entry for entry in folder.iterdir() if entry.is_dir()]:
        if (found := folders.search(entry)).subjects:
            for file in list(entry.iterdir()):
                table = folders.TABLE_FILES.fullmatch(file.name) and file not in found.bids
                if table and not (folder / file.name).exists():
                    file.rename(folder / file.name)
