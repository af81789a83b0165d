"""False alarms and power of `groups`, over synthetic studies that each fit their own norm.

python benchmarks/valid_groups.py STUDIES [DESIGN...]
python benchmarks/valid_groups.py speed

One table holds many studies side by side. They share its people's ages, sexes and sites, and each
has its own measures, site effects and fitted norms. Each study's q is over its own measures.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import centile
from centile.analysis.clinical.statistics import benjamini_hochberg, despite_ties

PAIRS, STUDIES_A_TABLE = 4, 25
MEASURES = [f"{side}-r{k}" for k in range(PAIRS) for side in ("Left", "Right")]
ANY, OLD, YOUNG = (20, 80), (68, 80), (20, 68)
# The reference, the patients and the shift for power. A block is a site, a size and ages.
DESIGNS = {
    "balanced": ([(s, 50, ANY) for s in "ABCD"], [(s, 15, ANY) for s in "ABCD"], 0.4),
    "adapted": ([(s, 50, ANY) for s in "ABCD"], [("new", 80, ANY)], 1.2),
    "older": ([("A", 270, YOUNG), ("A", 30, OLD)], [("A", 100, OLD)], 1.2),
    "unbalanced": (
        [("A", 150, ANY), ("B", 40, ANY), ("C", 12, ANY)],
        [("A", 10, ANY), ("B", 30, ANY), ("C", 80, ANY)],
        1.2,
    ),
    "tied": ([("A", 200, ANY), ("B", 100, ANY)], [("A", 20, (50, 80)), ("B", 60, (50, 80))], 1.2),
}


def people(rng, blocks, group, effects, tied, shift):
    """The same healthy people, and then with the shift."""
    site = np.concatenate([[name] * n for name, n, _ in blocks])
    age = np.concatenate([rng.uniform(*ages, n) for _, n, ages in blocks])
    n, male = len(age), rng.integers(2, size=len(age))
    shape = n, STUDIES_A_TABLE, PAIRS, 2
    noise = 0.4 * rng.normal(size=(*shape[:2], 1, 1)) + 0.6 * rng.normal(size=(*shape[:3], 1))
    noise = (noise + np.sqrt(0.48) * rng.normal(size=shape)).reshape(n, -1)
    offset, log_scale = np.array([effects[name] for name in site]).transpose(1, 0, 2)
    course = 0.3 * male - 0.02 * (age - 45) - 1.5 * (np.maximum(age - 45, 0) / 35) ** 2
    names = [f"{name}x{k}" for k in range(STUDIES_A_TABLE) for name in MEASURES]
    columns = {"id": [f"{group}{blocks[0][0]}{k}" for k in range(n)], "age": age, "site": site}
    columns |= {"sex": np.array(["F", "M"])[male], "diagnosis": group}
    columns["symptom"] = age / 15 + (site == site[-1]) + rng.normal(size=n)
    for loss in 0, shift:
        y = course[:, None] + offset + np.exp(log_scale) * (noise - loss)
        y = np.clip(np.round(29 + 2 * y), 0, 30) if tied else 4000 + 400 * y
        yield pd.DataFrame(y, columns=names).join(pd.DataFrame(columns))


def compared(design: str, seed: int):
    """The comparison of a table of studies with no effect, and then with the shift."""
    rng, (controls, patients, shift) = np.random.default_rng(seed), DESIGNS[design]
    size, tied = (2, STUDIES_A_TABLE * len(MEASURES)), design == "tied"
    effects = {name: rng.normal(0, [[0.5], [0.1]], size) for name in [*"ABCD", "new"]}
    reference = next(people(rng, controls, "control", effects, tied, 0))
    with tempfile.TemporaryDirectory() as folder:
        options = {"cv_scores": Path(folder) / "cv.csv", "workers": 1}
        model = centile.fit(reference, measures="*-r*", **options)
        held_out = [pd.read_csv(options["cv_scores"])]
        if design == "adapted":
            local = next(people(rng, [("new", 10, ANY)], "control", effects, tied, 0))
            model = model.adapt(local, **options)
            held_out.append(pd.read_csv(options["cv_scores"]))
    tables = people(rng, patients, "patient", effects, tied, shift)
    null, shifted = ([*held_out, model.score(table, workers=1)] for table in tables)
    return (
        centile.groups(null, control="control", clinical="symptom"),
        centile.groups([table.drop(columns="value") for table in shifted], control="control"),
    )


def p_values(null, shifted) -> Iterator[tuple[str, pd.Series]]:
    """Each test's, under the number of their study."""

    def by_study(p, measures):
        return pd.Series(np.array(p), [int(name.split("x")[1]) for name in measures])

    for name in ("shifts", "extremes", "sides", "correlations", "ancova"):
        if len(table := getattr(null, name)):
            table = table[table["group"] == "patient"]
            for p in table.filter(regex="^p(_|$)"):
                yield f"{name} {p}", by_study(table[p], table["measure"])
    study = by_study(null.scores.measures, null.scores.measures).index
    ends = (null.scores.ends[:, study == k] for k in range(STUDIES_A_TABLE))
    counts = [despite_ties(partial(null.count_tests, "patient"), own)["p"] for own in ends]
    yield "counts", pd.DataFrame(counts).stack().droplevel(1)
    yield "POWER of shifts", by_study(shifted.shifts["p"], shifted.shifts["measure"])
    for label, found in ("plain Welch", null), ("POWER of plain Welch", shifted):
        z = (found.z[rows] for rows in found.members.values())
        p = stats.ttest_ind(*z, equal_var=False, nan_policy="omit").pvalue
        yield label, by_study(p, found.scores.measures)


def rates(design: str, tables: int) -> pd.DataFrame:
    rows = []
    for seed in range(tables):
        for name, p in p_values(*compared(design, seed)):
            any_q = p.groupby(level=0).agg(
                lambda own: (benjamini_hochberg(own.values) < 0.05).any()
            )
            rows.append((name, np.mean(p < 0.05), any_q.mean(), p.isna().mean()))
    table = pd.DataFrame(rows, columns=["test", "p < 0.05", "any q < 0.05", "blank"])
    return (100 * table.groupby("test", sort=False).mean()).round(1)


def speed() -> None:
    names = [f"{side}-r{k}" for k in range(50) for side in ("Left", "Right")]
    table = centile.synthetic_cohort(6_000, 20, names, patients=2_000)
    table["symptom_score"] = np.random.default_rng(1).normal(size=len(table))
    scores = centile.fit(table[:6_000], measures=names, method="ols", workers=1).score(
        table, workers=1
    )
    gaps = scores[np.random.default_rng(0).random(len(scores)) > 0.02]
    for label, own in ("Complete", scores), ("With 2% of cells missing", gaps):
        start = time.process_time()
        centile.groups(own, control="control", clinical="symptom_score", workers=1)
        print(f"{label}: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    logging.disable()
    if sys.argv[1] == "speed":
        speed()
        sys.exit()
    for design in sys.argv[2:] or DESIGNS:
        tables = -(-int(sys.argv[1]) // STUDIES_A_TABLE)
        print(f"{design}, percent over {tables * STUDIES_A_TABLE} studies")
        print(rates(design, tables).to_string(), flush=True)
