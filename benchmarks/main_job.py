"""Fit, score and curves: on fcon1000 from the command line, and at many sizes from Python."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import FCON1000, command, in_fresh_process, peak_megabytes, timed

import centile

# People, sites, measures, and the share of cells that are missing.
SIZES = [
    (50, 1, 1, 0),
    (100, 1, 5_000, 0),
    (2_000, 20, 150, 0),
    (2_000, 20, 150, 0.1),
    (20_000, 20, 150, 0),
    (20_000, 500, 150, 0),
    (200_000, 100, 15, 0),
]


def from_python(people: int, sites: int, measures: int, missing: float) -> dict[str, float]:
    table = centile.synthetic_cohort(people, sites, measures, seed=11)
    names = list(table.filter(like="region"))
    table[names] = table[names].mask(np.random.default_rng(0).random((people, measures)) < missing)
    fit = partial(centile.fit, table, covariates=["icv"])
    model = fit()
    jobs = {"fit": fit, "score": partial(model.score, table), "curves": model.curves}
    seconds = {name: timed(job, repeats=1).wall for name, job in jobs.items()}
    size = {"people": people, "sites": sites, "measures": measures, "missing": missing}
    return size | seconds | {"MB": round(peak_megabytes())}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        model, table = Path(name) / "norms.centile", Path(name) / "table.csv"
        for arguments in (
            ["--help"],
            ["fit", FCON1000, "-o", model],
            ["score", model, FCON1000, "-o", table],
            ["curves", model, "-o", table],
        ):
            print(f"centile {arguments[0]}: {timed(partial(command, *arguments), 3).wall:.2f} s")
    rows = [in_fresh_process(from_python, *size) for size in SIZES]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
