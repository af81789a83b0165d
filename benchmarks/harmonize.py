"""What `harmonize` does to real travelling heads, to tiny sites, and to skewed volumes."""

import logging
import tarfile

import numpy as np
import pandas as pd
from harness import FCON1000, SHARED

import centile

COHORTS = SHARED / "data/cohorts"
PARTS = "Thalamus Caudate Putamen Pallidum Hippocampus Amygdala Accumbens Lateral-Ventricle"
VOLUMES = f"^(Left|Right)-({PARTS.replace(' ', '|')})"


def volumes(table: pd.DataFrame) -> list[str]:
    return list(table.filter(regex=VOLUMES))


def on_harmony() -> pd.DataFrame:
    rows = []
    with tarfile.open(COHORTS / "on_harmony/freesurfer_stats.tar.gz") as archive:
        for member in archive:
            if member.isfile() and member.name.startswith("aseg/"):
                person, scanner = member.name[5:-3].split("_")
                sizes = pd.read_csv(archive.extractfile(member), sep=" ", index_col="StructName")
                rows.append(
                    {"participant_id": f"sub-{person}", "site": scanner, **sizes.Volume_mm3}
                )
    people = pd.read_csv(COHORTS / "on_harmony/participants.tsv", sep="\t")
    return pd.DataFrame(rows).merge(people[["participant_id", "age", "sex"]])


def spine_generic() -> pd.DataFrame:
    people = pd.read_csv(COHORTS / "spine_generic/participants.tsv", sep="\t")
    people = people[["participant_id", "age", "sex"]].assign(site=people.institution_id)
    sizes = pd.read_excel(COHORTS / "spine_generic/fs-measurements.xlsx", engine="calamine")
    return people.merge(sizes.rename(columns={"Sub Session": "participant_id"}))


def between_scanners(table: pd.DataFrame, raw: pd.DataFrame) -> float:
    """The SD of one person's values over scanners, in SDs between people: the mean of measures."""
    names = volumes(raw)
    stays = table.groupby(["participant_id", "site"])[names].mean()
    people = raw.groupby("participant_id")[names].mean().std()
    return (np.sqrt(stays.groupby("participant_id").var().mean()) / people).mean()


def main() -> None:
    logging.getLogger("centile").setLevel(logging.ERROR)
    heads, rng = on_harmony(), np.random.default_rng(0)
    names = volumes(heads)
    tables = {
        "ON-Harmony": heads,
        "spine-generic": spine_generic(),
        "fcon1000": pd.read_csv(FCON1000),
    }
    for cohort, table in tables.items():
        own = volumes(table)
        after = centile.harmonize(table, measures=own)[own]
        print(
            f"{cohort}: {table[own].count().sum()} values, {after.count().sum()} returned, "
            f"{(after <= 0).sum().sum()} not above zero"
        )
    after = centile.harmonize(heads, measures=names)
    spreads = (between_scanners(table, heads) for table in (heads, after))
    print("Between scanners: {:.2f} SD before, and {:.2f} after".format(*spreads))
    found = []
    for _ in range(10):
        # Each scanner keeps five of the ten people, and is judged on all ten.
        people = heads.participant_id.unique()
        chosen = {site: rng.choice(people, 5, replace=False) for site in heads.site.unique()}
        some = heads[
            [p in chosen[s] for p, s in zip(heads.participant_id, heads.site, strict=True)]
        ]
        both = (centile.harmonize(some, heads, measures=names, id=id) for id in (None, "none"))
        found.append([between_scanners(each, heads) for each in both])
    print("Learnt on five a scanner: {:.2f}, or {:.2f} without IDs".format(*np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
