"""Time every feature through Python and the command line, with peak memory.

`sweep.py [WORD...]` runs only those features. With --peers it goes on to the benchmarks
that have a peer or a target of their own.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import in_fresh_process, watched

import centile

# Cells, sites, measures, and the share of cells that are missing.
MAIN_SIZES = [
    (50, 1, 1, 0),
    (100, 1, 100_000, 0),
    (3_000, 30, 200, 0),
    (3_000, 30, 200, 0.1),
    (20_000, 500, 100, 0.1),
    (500_000, 100, 5, 0.1),
]
OTHER_SIZES = [(300, 3, 4, 0), (8_000, 40, 100, 0.1)]
WITH_PEERS = [
    *(["gamlss_speed.py"], ["methods_speed.py"], ["reading.py"], ["clinical.py"]),
    *(["new_sites.py"], ["machine_limit.py"], ["images.py", "200000", "2000"]),
]
CONTROLS = {"where": "dx=control"}

# Each feature's command, and its Python twin, which is given the table and the model.
MAIN = {
    "fit": ("fit t.parquet --where dx=control -o m", lambda t, m: centile.fit(t, **CONTROLS)),
    "score": ("score m t.parquet -o s.parquet", lambda t, m: m.score(t)),
    "score-csv": ("score m t.csv -o s.csv", lambda t, m: m.score("t.csv", output="s.csv")),
    "curves": ("curves m --ages 30,60 -o c.parquet", lambda t, m: m.curves(ages=[30, 60])),
    "info": ("info m", lambda t, m: m.info()),
}
SCORES = ["cv.parquet", "s.parquet"]
OTHERS = {
    "cv-scores": (
        "fit t.parquet --where dx=control --cv-scores cv.parquet -o m",
        lambda t, m: centile.cv_scores(t, **CONTROLS),
    ),
    "score": MAIN["score"],
    "check": ("check t.parquet --where dx=control", lambda t, m: centile.check(t, **CONTROLS)),
    "harmonize": (
        "harmonize t.parquet --where dx=control -o h.parquet",
        lambda t, m: centile.harmonize(t, **CONTROLS),
    ),
    "adapt": ("adapt m new.parquet -o m2", lambda t, m: m.adapt("new.parquet")),
    "change": ("change m visits.parquet -o c.parquet", lambda t, m: m.change("visits.parquet")),
    "slopes": (
        "change m visits.parquet --slopes l.parquet -o c.parquet",
        lambda t, m: m.slopes("visits.parquet"),
    ),
    "findings": (
        "score m t.parquet --focal --findings f.parquet -o z.parquet",
        lambda t, m: m.findings(t),
    ),
    "wide": ("score m t.parquet --wide -o w.parquet", lambda t, m: m.score(t, wide=True)),
    "rates": ("curves m --rates r.parquet -o c.parquet", lambda t, m: m.rates()),
    "peaks": ("curves m --peaks k.parquet -o c.parquet", lambda t, m: m.peaks()),
    "tied-fit": (
        "fit tied.parquet --where dx=control -o tied",
        lambda t, m: centile.fit("tied.parquet", **CONTROLS),
    ),
    "tied-score": (
        "score tied tied.parquet -o z.parquet",
        lambda t, m: centile.load("tied").score("tied.parquet"),
    ),
    "open": (
        "score open named.parquet -o z.parquet",
        lambda t, m: centile.load("open").score("named.parquet"),
    ),
    "open-page": (
        "report open named-one.parquet -o r.html",
        lambda t, m: centile.report("open", "named-one.parquet", output="r.html"),
    ),
    "page": (
        "report m one.parquet -o r.html",
        lambda t, m: centile.report(m, "one.parquet", output="r.html"),
    ),
    "overview": ("report m -o r.html", lambda t, m: centile.report(m, output="r.html")),
    "sample": ("sample m --people 10000 -o p.parquet", lambda t, m: m.sample(10_000)),
    "evaluate": (
        "evaluate t.parquet --where dx=control -o e",
        lambda t, m: centile.evaluate(t, **CONTROLS),
    ),
    "compare": (
        "compare t.parquet --where dx=control --methods auto,mfp -o k",
        lambda t, m: centile.compare(t, ["auto", "mfp"], **CONTROLS),
    ),
    "groups": (
        "groups cv.parquet s.parquet --control control -o g",
        lambda t, m: centile.groups(SCORES, control="control"),
    ),
    "predict": (
        "predict cv.parquet s.parquet --control control --repeats 2 --permutations 20 -o p",
        lambda t, m: centile.predict(SCORES, control="control", repeats=2, permutations=20),
    ),
    "report": ("report m t.parquet -o r.html", lambda t, m: centile.report(m, t, output="r.html")),
    "simulate": (
        "simulate --model m --measure region0 --sizes 1000 -o u",
        lambda t, m: centile.simulate(m, [1000], measure="region0"),
    ),
    "power": (
        "power --model m --measure region0 --error 0.4",
        lambda t, m: centile.power(m, measure="region0", error=0.4),
    ),
}


def write_inputs(people: int, sites: int, measures: int, missing: float) -> None:
    rng, patients = np.random.default_rng(0), min(people // 10, 500)
    table = centile.synthetic_cohort(people, sites, measures, patients, seed=11)
    values = table.filter(like="region")
    about = table[["id", "age", "sex", "site"]].assign(dx=table["diagnosis"])
    table = about.join(values.mask(rng.random(values.shape) < missing))
    table.to_parquet("t.parquet")
    centile.write(table, "t.csv")
    if (people, sites, measures, missing) in OTHER_SIZES:
        some = table[: people // 4]
        some.assign(site=some["site"] + " again").to_parquet("new.parquet")
        later = some[list(values)] * rng.normal(1, 0.02, (len(some), measures))
        pd.concat([some, some.assign(age=some["age"] + 1, **later)]).to_parquet("visits.parquet")
        table[:1].to_parquet("one.parquet")
        # One measure in four is a count, and one in four has a floor.
        tied = {name: (table[name] / table[name].std()).round() for name in list(values)[::4]}
        tied |= {name: table[name].clip(table[name].quantile(0.2)) for name in list(values)[1::4]}
        table.assign(**tied).to_parquet("tied.parquet")
        named = centile.load("open").sample(people, seed=0).assign(site="here")
        named.to_parquet("named.parquet")
        named[:1].to_parquet("named-one.parquet")


def from_python(name: str) -> float:
    """Less the time of reading and of imports, which the command includes."""
    logging.disable()
    twin, table = (MAIN | OTHERS)[name][1], pd.read_parquet("t.parquet")
    model = centile.load("m")
    for _ in range(2):
        start = time.perf_counter()
        twin(table, model)
        if (seconds := time.perf_counter() - start) > 5:
            break
    return seconds


def main(words: list[str]) -> None:
    print(
        f"{'':10}{'people':>8}{'sites':>6}{'measures':>9}{'missing':>8}"
        f"{'Python':>8}{'command':>8}{'its CPU':>8}{'MB':>6}"
    )
    for sizes, features in ((MAIN_SIZES, MAIN), (OTHER_SIZES, OTHERS)):
        wanted = [name for name in features if not words or name in words]
        for size in sizes if wanted else []:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                write_inputs(*size)
                # These make the files that the others read.
                first = [*list(features)[:2], *["tied-fit"] * ("tied-score" in wanted)]
                for name in dict.fromkeys([*first, *wanted]):
                    before = sum(os.times()[2:4])
                    seconds, megabytes = watched(*features[name][0].split())
                    cpu = sum(os.times()[2:4]) - before
                    if name in wanted:
                        own = in_fresh_process(from_python, name)
                        shape = "{:8}{:6}{:9}{:8.0%}".format(*size)
                        print(
                            f"{name:10}{shape}{own:8.2f}{seconds:8.1f}{cpu:8.1f}{megabytes:6.0f}",
                            flush=True,
                        )
                os.chdir(Path(__file__).parent)


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--peers"])
    for script in WITH_PEERS if "--peers" in sys.argv else []:
        subprocess.run([sys.executable, *script], cwd=Path(__file__).parent, check=True)
