"""How much real scanners differ, for each kind of measure: the figures in model/scanners.py.

The estimates are by least squares and moments, so they owe nothing to the prior that they inform.
"""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import FCON1000, SHARED, abide
from scipy import special, stats

import centile
from centile.model.scanners import OTHER, SPREADS, kind_of

COHORTS = SHARED / "data/cohorts"
GROSS, LEAST_PEOPLE, LEAST_ICV = 5, 4, 900_000


def logs(table: pd.DataFrame) -> pd.DataFrame:
    """Of the named regions that nearly everyone has."""
    values = table[[name for name in table if kind_of(name) != OTHER]].astype(float)
    return np.log(values.where(values > 0)).dropna(axis=1, thresh=0.95 * len(table))


def excess(estimates: np.ndarray, weights: np.ndarray) -> float:
    """DerSimonian and Laird's variance between sites, in which small sites count for little."""
    scatter = weights @ (estimates - np.average(estimates, weights=weights)) ** 2
    return (scatter - len(weights) + 1) / (weights.sum() - weights @ weights / weights.sum())


def between_sites(table: pd.DataFrame, icv: str | None = None) -> Iterator[dict]:
    """The variances of sites' shifts and log scales, less what sampling alone would give."""
    if icv:
        table = table[table[icv] > LEAST_ICV]
    table = table[table.groupby("site")["age"].transform("count") >= LEAST_PEOPLE]
    site, age = pd.factorize(table["site"])[0], np.log(table["age"] / table["age"].median())
    count, head = site.max() + 1, [np.log(table[icv] / 1.5e6)] if icv else []
    x = np.column_stack([np.eye(count)[site], age, age**2, pd.factorize(table["sex"])[0], *head])
    for name, column in logs(table.drop(columns=icv or [])).items():
        y, used = column.to_numpy(), column.notna().to_numpy()
        for _ in range(2):
            rows, inverse = used, np.linalg.pinv(x[used].T @ x[used])
            effects = inverse @ x[rows].T @ y[rows]
            residual = y - x @ effects
            used = np.abs(residual) < GROSS * stats.median_abs_deviation(
                residual[rows], scale="normal"
            )
        df = np.maximum(np.bincount(site[rows], minlength=count) - 1, 1)
        variances = np.bincount(site[rows], residual[rows] ** 2, count) / df
        pooled, noise = np.average(variances, weights=df), inverse[:count, :count]
        shifts = (effects[:count] - effects[:count].mean()) / np.sqrt(pooled)
        log_sd = (np.log(variances * df / 2) - special.digamma(df / 2)) / 2
        standard = residual[rows] / np.sqrt(variances[site[rows]])
        sampling = special.polygamma(1, df / 2) / 4 * max(1 + stats.kurtosis(standard) / 2, 1)
        cells = pd.Series(residual[rows] / np.sqrt(pooled)).groupby(
            [site[rows], x[rows, count + 2]]
        )
        gaps = cells.mean().unstack().diff(axis=1)[1].dropna()
        errors = (1 / cells.size().unstack()).sum(axis=1)[gaps.index]
        yield {
            "measure": name,
            "gap between the sexes": excess(gaps, 1 / errors),
            "shift": shifts.var(ddof=1) - (noise.trace() - noise.sum() / count) / (count - 1),
            "scale": excess(log_sd, 1 / sampling),
        }


def travelling_heads(tool: str) -> pd.DataFrame:
    """Each person's first scan on each scanner."""
    folder = COHORTS / "on_harmony"
    table = centile.read(folder / f"{tool}_stats.tar.gz", folder / "participants.tsv")
    scans = table["participant_id"].str.extract(r"(?P<person>\d+)_ses-(?P<site>.+)\d{3}")
    return logs(table).groupby([scans["person"], scans["site"]]).first()


def within_people(scans: pd.DataFrame) -> Iterator[dict]:
    """The same people are on every scanner, so their differences cancel."""
    for name, column in scans.dropna(axis=1).items():
        y = column.unstack().to_numpy()
        people, sd = len(y), y.std(axis=0, ddof=1)
        noise = (y - y.mean(axis=0) - y.mean(axis=1, keepdims=True)).var() * y.size
        noise /= (people - 1) * (y.shape[1] - 1)
        shift = (y.mean(axis=0).var(ddof=1) - noise / people) / np.mean(sd**2)
        yield {"measure": name, "shift": shift}


def between_programs(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """The shift, in SDs, when the same scans are segmented by another program."""
    return ((first - second).mean() / np.sqrt(first.groupby("site").var().mean())).dropna().abs()


def main() -> None:
    logging.disable()
    fcon1000 = centile.read(FCON1000)
    healthy = abide("*.tsv").query("DX_GROUP == 2")
    healthy = healthy.rename(columns={"SITE_ID": "site", "AGE_AT_SCAN": "age", "SEX": "sex"})
    folder = COHORTS / "spine_generic"
    spine = centile.read(folder / "fs-measurements.xlsx", folder / "participants.tsv")
    spine = spine.assign(site=spine["participant_id"].str.rstrip("0123456789"))
    spine = spine.query("pathology != 'DCM'")
    heads, etiv = travelling_heads("freesurfer"), "EstimatedTotalIntraCranialVol"
    found = {
        "fcon1000": between_sites(fcon1000),
        "fcon1000, ICV": between_sites(fcon1000, etiv),
        "ABIDE": between_sites(healthy),
        "ABIDE, ICV": between_sites(healthy, "IntraCranialVol"),
        "spine-generic": between_sites(spine),
        "spine-generic, ICV": between_sites(spine, etiv),
        "ON-Harmony": within_people(heads),
    }
    table = pd.DataFrame(row | {"cohort": name} for name, rows in found.items() for row in rows)
    table["kind"] = table["measure"].map(kind_of)
    for effect in ("shift", "scale", "gap between the sexes"):
        variances = table.pivot_table(effect, "kind", "cohort", sort=False)
        variances["all"] = variances.mean(axis=1)
        variances.loc[OTHER, "all"] = variances["all"].mean()
        print(f"SD of the {effect}", np.sqrt(variances.clip(0)).round(2).to_string(), sep="\n")
    spread = np.log(table.query("cohort in ['fcon1000', 'ABIDE'] and shift > 0")["shift"]) / 2
    within = spread - spread.groupby(table.loc[spread.index, "kind"]).transform("mean")
    print(f"SD of the log of the shift's SD, within a kind: {within.std():.2f}")
    shifts = between_programs(heads, travelling_heads("fastsurfer"))
    by_kind = shifts.groupby(kind_of).describe(percentiles=[0.5, 0.9])
    print("FreeSurfer against FastSurfer", by_kind[["50%", "90%", "max"]].round(2), sep="\n")
    print("In use:", SPREADS)


if __name__ == "__main__":
    main()
