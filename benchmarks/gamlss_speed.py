"""The default model and the thalamic paper's, on synthetic cohorts, beside mgcv and hea.

The peers fit the thalamic model. With --gamlss, R's gamlss does too. With --turns, only
the default model and hea run, and they take turns.
"""

import logging
import sys
from functools import partial
from operator import truediv
from statistics import median

import pandas as pd
from harness import MODELS, heavy_tailed, in_fresh_process, peak_megabytes, peer_seconds, timed

import centile

COHORTS = {(2_374, 20): (1, 150), (37_407, 87): (32, 64)}


def ours(model: str, people: int, sites: int, measures: int) -> dict[str, float]:
    logging.getLogger("centile").setLevel(logging.ERROR)
    fit = partial(centile.fit, heavy_tailed(people, sites, measures), **MODELS[model])
    assert set(fit(workers=1).summary()["status"]) == {"ok"}
    one, megabytes = timed(partial(fit, workers=1), 3), peak_megabytes()
    # In turns, since a shared machine's speed drifts.
    jobs = [partial(fit, workers=workers) for workers in (1, 2)]
    gain = median(truediv(*(timed(job, 1).wall for job in jobs)) for _ in range(3))
    return {"cpu_ms": 1e3 * one.cpu / measures, "two_cores": gain, "MB": megabytes}


def hea_in_turns(people: int, sites: int, measures: int, turns: int) -> None:
    """A shared machine's speed drifts, so each turn gives a ratio of its own."""
    logging.getLogger("centile").setLevel(logging.ERROR)
    table, ratios = heavy_tailed(people, sites, measures), []
    names = list(table.filter(like="region"))[: 5 if people < 10_000 else 1]
    for _ in range(turns):
        peer = peer_seconds(
            "python_peers.py", table[["age", "sex", "site", "icv", *names]], names, "hea"
        )
        own = timed(partial(centile.fit, table, workers=1, **MODELS["auto"]), 1).cpu / measures
        ratios.append(peer / own)
    low, middle, high = min(ratios), median(ratios), max(ratios)
    print(f"{people:,} people: auto is {middle:.0f} times hea ({low:.0f} to {high:.0f})")


def main() -> None:
    rows = []
    for (people, sites), counts in COHORTS.items():
        small = people < 10_000
        table = heavy_tailed(people, sites, 5 if small else 1)
        names = list(table.filter(like="region"))
        peers = {
            "mgcv": peer_seconds("mgcv.R", table, names),
            "hea": peer_seconds("python_peers.py", table, names, "hea"),
        }
        if small and "--gamlss" in sys.argv:
            peers["gamlss"] = peer_seconds("gamlss.R", table, names[:1])
        for model in MODELS:
            for measures in counts:
                row = {"model": model, "people": people, "measures": measures}
                row |= in_fresh_process(ours, model, people, sites, measures)
                for peer, seconds in peers.items():
                    row[f"{peer}_ms"] = 1e3 * seconds
                    row[f"times_{peer}"] = 1e3 * seconds / row["cpu_ms"]
                rows.append(row)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    if "--turns" in sys.argv:
        hea_in_turns(2_374, 20, 150, 5)
        hea_in_turns(37_407, 87, 32, 3)
    else:
        main()
