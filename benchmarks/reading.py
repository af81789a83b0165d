"""Collecting subject folders, and reading and joining large synthetic tables beside pandas."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SHARED, command, timed

import centile

SUBJECT = SHARED / "data/formats/freesurfer/v6/sub-0001/stats"


def with_pandas(measures: Path, people: Path) -> pd.DataFrame:
    return pd.read_csv(measures).merge(pd.read_csv(people), on="id")


def tables(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    people = centile.synthetic_cohort(rows, 20, 0)
    values = pd.DataFrame(rng.normal(2.5, 0.2, (rows, 1_000)).round(3)).add_prefix("lh_roi")
    files = folder / "measures.csv", folder / "people.csv"
    centile.write(pd.concat([people["id"], values], axis=1), files[0])
    centile.write(people.sample(frac=1, random_state=0), files[1])
    ours, peer = (timed(partial(read, *files), 3).wall for read in (centile.read, with_pandas))
    print(f"{rows:,} rows by 1,000 columns: {ours:.2f} s, {ours / peer:.2f} times pandas")


def folders(folder: Path, count: int) -> None:
    for k in range(count):
        shutil.copytree(
            SUBJECT, folder / f"subjects/sub-{k:05}/stats", copy_function=shutil.copyfile
        )
    reading = timed(partial(centile.read, folder / "subjects"), 1).wall
    whole = timed(partial(command, "collect", folder / "subjects", "-o", folder / "t.csv"), 1).wall
    print(f"{count:,} subject folders: {reading:.1f} s, or {whole:.1f} s with `centile collect`")


if __name__ == "__main__":
    for job, size in [(tables, 5_000), (tables, 50_000), (folders, 500), (folders, 5_000)]:
        with tempfile.TemporaryDirectory() as name:
            job(Path(name), size)
