"""What the guards cost ordinary data: the share of the release's scores that are still given.

    python benchmarks/guards.py PATH_OF_THE_RELEASE/src

Each cohort is fitted on its controls. Then everyone is scored, and the controls again in ten folds.
"""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from harness import FCON1000, SHARED

import centile

COHORTS = SHARED / "data/cohorts"


def tidy(table: pd.DataFrame, healthy: object = True, **roles: str) -> pd.DataFrame:
    """Only the roles and the brain measures, so that both versions read the table alike."""
    measures = [name for name in table if centile.region(name) and name not in roles.values()]
    people = pd.DataFrame({role: table[header] for role, header in roles.items()})
    people = people.assign(id=range(len(table)), healthy=healthy)
    if "sex" in people:
        people["sex"] = people["sex"].map(
            dict(zip(sorted(people["sex"].dropna().unique()), "FM", strict=False))
        )
    return people.join(table[measures].apply(pd.to_numeric, errors="coerce")).dropna(subset="age")


def head_size(table: pd.DataFrame) -> str:
    return next(name for name in table if centile.region(name) == centile.region("ICV"))


def cohorts() -> Iterator[tuple[str, pd.DataFrame]]:
    def read(*patterns: str) -> pd.DataFrame:
        return centile.read(*(f for p in patterns for f in sorted(COHORTS.glob(p))))

    usual = {"age": "age", "sex": "sex", "site": "site"}
    yield "fcon1000", tidy(centile.read(FCON1000), icv="EstimatedTotalIntraCranialVol", **usual)
    table = read("abide1/Phenotypic*", "abide1/?h.aparc_table_*", "abide1/aseg*")
    roles = {"age": "AGE_AT_SCAN", "sex": "SEX", "site": "SITE_ID", "icv": "IntraCranialVol"}
    yield "ABIDE", tidy(table, table["DX_GROUP"] == 2, **roles)
    for name in ("ct_te", "sa_te"):
        table = pd.read_csv(COHORTS / f"openneuro_transfer/OpenNeuroTransfer_{name}.csv")
        yield f"OpenNeuro {name}", tidy(table, **usual)
    table = pd.read_csv(COHORTS / "openneuro_mdd/openneuro_main.csv")
    yield "OpenNeuro MDD", tidy(table, table["group"] == "HC", **usual)
    table = pd.read_csv(COHORTS / "nimh_cz_longitudinal/LNM_data.csv")
    yield "NIMH-CZ", tidy(table, (table["group"] == "control") & (table["visit"] == 1), **usual)
    table = read("qtim/fs5.3_ses-01.tsv", "qtim/participants.tsv")
    yield "QTIM", tidy(table, age="age", sex="sex", site="ses01_T1w_acq", icv=head_size(table))
    table = read("aomic_piop2/*aseg*", "aomic_piop2/*aparc_*", "aomic_piop2/participants.tsv")
    yield "AOMIC", tidy(table, age="age", sex="sex", icv=head_size(table))
    table = read("spine_generic/*.xlsx", "spine_generic/participants.tsv")
    roles = {"age": "age", "sex": "sex", "site": "institution_id", "icv": head_size(table)}
    yield "spine-generic", tidy(table, **roles)
    table = read("on_harmony/freesurfer_stats.tar.gz", "on_harmony/participants.tsv")
    yield "ON-Harmony", tidy(table, age="age", sex="sex")
    table = pd.read_csv(COHORTS / "smocc/smocc_200.csv")
    yield "SMOCC", tidy(table, age="age", sex="sex").assign(height=table["hgt"])


def statuses(folder: Path) -> None:
    """Run by each version, on the tables that are in the folder."""
    for file in folder.glob("*.parquet"):
        table = pd.read_parquet(file)
        controls = table[table.pop("healthy")]
        options = {"covariates": "icv" if "icv" in table else None, "workers": 1}
        everyone = centile.fit(controls, **options).score(table)
        both = {"everyone": everyone, "folds": centile.cv_scores(controls, **options)}
        scores = pd.concat(both, names=["how"]).reset_index("how")
        scores[["how", "id", "measure", "value", "z", "status"]].to_feather(
            file.with_suffix(f".{sys.argv[2]}")
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, names = Path(name), []
        for cohort, table in cohorts():
            table.to_parquet(folder / f"{cohort}.parquet")
            names.append(cohort)
        for version, path in (("then", {"PYTHONPATH": sys.argv[1]}), ("now", {})):
            subprocess.run(
                [sys.executable, __file__, name, version], env=os.environ | path, check=True
            )
        for cohort in names:
            then, now = (pd.read_feather(folder / f"{cohort}.{k}") for k in ("then", "now"))
            both = then[then["status"] == "ok"].merge(
                now, "left", ["how", "id", "measure"], suffixes=("", "_now")
            )
            for how, cells in both.groupby("how"):
                lost = cells[cells["status_now"] != "ok"]
                print(f"{cohort}, {how}: {1 - len(lost) / len(cells):.2%} of {len(cells):,} kept")
                for reason, some in lost.groupby("status_now", dropna=False):
                    examples = some.sample(min(len(some), 3), random_state=0)
                    shown = "; ".join(
                        f"{r.measure} = {r.value:g} (z {r.z:.1f})" for r in examples.itertuples()
                    )
                    print(f"    {reason}: {len(some):,} of {some['id'].nunique()} scans. {shown}")


if __name__ == "__main__":
    logging.disable()
    statuses(Path(sys.argv[1])) if sys.argv[2:] else main()
