"""The thalamic paper's GAMLSS on synthetic cohorts, beside mgcv (and gamlss, with --gamlss)."""

import sys
from functools import partial
from operator import truediv
from statistics import median

import pandas as pd
from harness import in_fresh_process, peak_megabytes, peer_seconds, timed

import centile

MODEL = {
    "family": "shasho",
    "mu": "sex + s(age, by=sex) + s(icv, by=sex) + random(site)",
    "sigma": "s(age)",
}
COHORTS = {(2_374, 20): (24, 1), (37_407, 87): (32, 64, 150)}


def ours(people: int, sites: int, measures: int) -> dict[str, float]:
    table = centile.synthetic_cohort(people, sites, measures, seed=2027)
    assert set(centile.fit(table, workers=1, **MODEL).summary()["status"]) == {"ok"}
    one = timed(lambda: centile.fit(table, workers=1, **MODEL))
    megabytes = peak_megabytes()
    # In turns, since a shared machine's speed drifts.
    jobs = [partial(centile.fit, table, workers=workers, **MODEL) for workers in (1, 2)]
    gain = median(truediv(*(timed(job, 1).wall for job in jobs)) for _ in range(5))
    return {"cpu_ms": 1e3 * one.cpu / measures, "two_cores": gain, "MB": megabytes}


def main() -> None:
    rows = []
    for (people, sites), counts in COHORTS.items():
        small = people < 10_000
        table = centile.synthetic_cohort(people, sites, 12 if small else 3, seed=2027)
        names = list(table.filter(like="region"))
        peers = {"mgcv": peer_seconds("mgcv.R", table, names)}
        if small and "--gamlss" in sys.argv:
            peers["gamlss"] = peer_seconds("gamlss.R", table, names[:1])
        for measures in counts:
            row = {"people": people, "measures": measures}
            row |= in_fresh_process(ours, people, sites, measures)
            for peer, seconds in peers.items():
                row |= {f"{peer}_ms": 1e3 * seconds, f"times_{peer}": 1e3 * seconds / row["cpu_ms"]}
            rows.append(row)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
