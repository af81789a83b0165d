"""Find what a folder holds: subjects' segmentations, a BIDS data set's tables, or plain tables."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from centile.errors import listing
from centile.notes import warn
lazy from centile.io.stats_files import VOLUME_LISTS, is_thomas

DEEPEST = 5
STATS_FILES = re.compile(
    r"(aseg(?:\.VINN|\+DKT)?|cerebellum\.CerebNet|hypothalamus\.HypVINN"
    r"|[lr]h\.aparc(?:\.a2009s|\.DKTatlas)?)(?:40|\.mapped|(?:\.VINN)?(?:\.withCC)?)\.stats"
)
"""The group names the kind. The pial files repeat these regions' names, and are left."""
SYNTHSEG_FILE = "synthseg.vol.csv"
TABLE_FILES = re.compile(
    r"(?!(.*_)?(dseg|probseg)\.tsv)[^.~].*\.(csv|tsv|table|xlsx|parquet)(\.gz)?", re.IGNORECASE
)
"""BIDS keeps the names and colours of a segmentation's labels in dseg.tsv, which is not data."""
SESSIONS_FILE = re.compile(r"(sub-[^_]+)_sessions\.tsv")
SUBJECT_PARTS = ("stats", "mri", "left", "right")
TEMPLATES = re.compile(r"\..*|fsaverage.*|[lr]h\.EC_average|cvs_avg35.*|code")
_SURFERS = re.compile(r"free_?surfer|fastsurfer", re.IGNORECASE)


@dataclass
class Found:
    subjects: dict[Path, list[Path]] = field(default_factory=lambda: defaultdict(list))
    """Each subject's folder and files. A failed subject has none."""
    bids: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    sourcedata: list[Path] = field(default_factory=list)
    """Folders of that name, where fMRIPrep keeps FreeSurfer's subjects."""


def file_kind(path: Path) -> str | None:
    """The same for a file in every subject's folder, whatever the software's version."""
    if path.name == SYNTHSEG_FILE and path.parent.name == "stats":
        return "synthseg"
    match = STATS_FILES.fullmatch(path.name) or VOLUME_LISTS.fullmatch(path.name)
    if match and match[1] == "nucleiVols":
        return f"{path.parent.name.lower()}/nucleiVols"
    return match[1] if match else None


def is_filed_by_kind(file: Path) -> bool:
    """As in aseg/SCAN, where the folder names the kind of file and the file names the scan."""
    return bool(
        not (STATS_FILES.fullmatch(file.name) or TEMPLATES.fullmatch(file.name))
        and STATS_FILES.fullmatch(f"{file.parent.name}.stats")
        and file.suffix in ("", ".stats")
        and file.name != "README"
    )


def usual_path(file: Path) -> Path:
    """Where FreeSurfer would have put it."""
    if not is_filed_by_kind(file):
        return file
    return file.parent.parent / file.stem / "stats" / f"{file.parent.name}.stats"


def subject_folder(file: Path) -> Path:
    parent = usual_path(Path(os.path.abspath(file))).parent  # noqa: PTH100 (a link's name is the ID)
    return parent.parent if parent.name.lower() in SUBJECT_PARTS else parent


def search(folder: Path) -> Found:
    found = Found()
    folder = Path(os.path.abspath(folder))  # noqa: PTH100
    _search(folder.parent if folder.name in SUBJECT_PARTS else folder, found, 0)
    # Beside FreeSurfer's subjects elsewhere, those in sourcedata would be the same people again.
    files = (file for files in found.subjects.values() for file in files)
    if all(map(is_thomas, files)):
        for source in list(found.sourcedata):
            for entry in _entries(source):
                if _SURFERS.match(entry.name):
                    _search(source / entry.name, found, 0)
    # SynthSeg and ENIGMA leave only tables.
    tables = [] if found.subjects else found.tables
    found.tables = [path for path in tables if _is_wanted_table(path, folder, found)]
    keep_longitudinal(found)
    return found


def _is_wanted_table(path: Path, folder: Path, found: Found) -> bool:
    return path.parent == folder or ("vol" in path.name.lower() and not found.bids)


def keep_longitudinal(found: Found) -> None:
    """SCAN.long.BASE is FreeSurfer's final result, and SCAN and BASE are steps towards it."""
    finals = [
        folder for folder, files in found.subjects.items() if files and ".long." in folder.name
    ]
    steps = {final.parent / name for final in finals for name in final.name.split(".long.")}
    if skipped := [step.name for step in sorted(steps) if found.subjects.pop(step, None)]:
        warn(
            "skipped", f"Read the .long. folders, and not those they came from: {listing(skipped)}."
        )


def would_read(folder: Path, path: Path) -> bool:
    """Whether a table at this path is, or would become, part of what the folder holds."""
    if not (folder in path.parents and TABLE_FILES.fullmatch(path.name)):
        return False
    found = search(folder)
    return path in found.bids or (not found.subjects and _is_wanted_table(path, folder, found))


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return


def _search(folder: Path, found: Found, depth: int) -> bool:
    """Whether anything of a subject is in or below the folder."""
    folders, files, filed = [], [], False
    of_one_kind = STATS_FILES.fullmatch(f"{folder.name}.stats")
    for entry in _entries(folder):
        if entry.name == "sourcedata":
            found.sourcedata.append(folder / entry.name)
        elif entry.is_dir():
            folders.append(entry.name)
        elif entry.name == "participants.tsv" or SESSIONS_FILE.fullmatch(entry.name):
            found.bids.append(folder / entry.name)
        elif TABLE_FILES.fullmatch(entry.name):
            found.tables.append(folder / entry.name)
        elif STATS_FILES.fullmatch(entry.name):
            files.append(folder / entry.name)
        elif of_one_kind and is_filed_by_kind(file := folder / entry.name):
            found.subjects[subject_folder(file)].append(file)
            filed = True
    parts = [name for name in folders if name.lower() in SUBJECT_PARTS]
    for part in parts:
        names = (entry.name for entry in _entries(folder / part))
        known = (
            n
            for n in names
            if STATS_FILES.fullmatch(n)
            or VOLUME_LISTS.fullmatch(n)
            or (part, n) == ("stats", SYNTHSEG_FILE)
        )
        files += [folder / part / name for name in known]
    if files:
        found.subjects[folder] += files
    elif depth < DEEPEST:
        below = [folder / name for name in folders if not TEMPLATES.fullmatch(name)]
        held = [_search(child, found, depth + 1) for child in below]
        if any(found.subjects.get(child) for child in below):
            found.subjects |= {c: [] for c, holds in zip(below, held, strict=True) if not holds}
        return filed or any(held)
    return filed or bool(files)


def subject_ids(folders: Sequence[Path]) -> list[str]:
    """The folder's name, or as much of its path as tells subjects apart."""

    def bids_name(folder: Path) -> str:
        person = [k for k, part in enumerate(folder.parts) if part.startswith("sub-")]
        below = folder.parts[person[-1] :] if person else [folder.name]
        return "_".join([below[0], *(part for part in below[1:] if part.startswith("ses-"))])

    names = [bids_name(folder) for folder in folders]
    people = [name.partition("_ses-")[0] for name in names]
    for up in range(DEEPEST):
        repeated = {name for name, count in Counter(names).items() if count > 1}
        if not repeated:
            break
        everywhere = len(repeated) == 1 and len(set(names)) == 1 and not names[0].startswith("sub-")
        # All of a person's sessions are renamed alike.
        unclear = {person for person, name in zip(people, names, strict=True) if name in repeated}
        for k, folder in enumerate(folders):
            if people[k] in unclear and up < len(folder.parents):
                names[k] = folder.parents[up].name + ("" if everywhere else f"_{names[k]}")
    return names
