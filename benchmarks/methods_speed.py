"""CPU time a measure for each method, beside its peer. Name methods to run only those."""

import logging
import sys
from functools import partial

import pandas as pd
from harness import FCON1000, peer_seconds, timed

import centile


def main() -> None:
    logging.getLogger("centile").setLevel(logging.ERROR)
    fcon = pd.read_csv(FCON1000)
    fcon = pd.concat([fcon[["age", "sex", "site"]], fcon.filter(like="_thickness")], axis=1)

    def synthetic(people: int, measures: int, *roles: str) -> pd.DataFrame:
        table = centile.synthetic_cohort(people, 1, measures, seed=5)
        return pd.concat([table[["age", *roles]], table.filter(like="region")], axis=1)

    # The method, its table, the adapter, and how many measures the peer is given.
    cases = [
        ("ols", fcon, "classical.R", 5),
        (
            "ols",
            centile.synthetic_cohort(2_374, 20, 1_000).drop(columns=["id", "icv"]),
            "classical.R",
            5,
        ),
        ("mfp", fcon, "classical.R", 5),
        *(
            (method, synthetic(people, 100), "classical.R", 5)
            for method in ("lms", "shash-mu-sigma", "bct-mu-sigma")
            for people in (500, 5_000)
        ),
        ("blr", fcon, "python_peers.py", 7),
        ("wblr", fcon, "python_peers.py", 5),
        ("hbr", fcon, "python_peers.py", 1),
        ("gpr", synthetic(2_000, 30, "sex"), "python_peers.py", 1),
        ("combat-gam", fcon, "python_peers.py", 10),
    ]
    print(f"{'method':15}{'people':>7}{'measures':>9}{'ours, ms':>10}{'peer, ms':>10}{'times':>8}")
    for method, table, adapter, count in cases:
        if sys.argv[1:] and method not in sys.argv:
            continue
        measures = [name for name in table if name not in ("age", "sex", "site")]
        job = partial(centile.harmonize, table, method=method)
        job = (
            job if method == "combat-gam" else partial(centile.fit, table, method=method, workers=1)
        )
        ours = 1e3 * timed(job, 3).cpu / len(measures)
        peer = 1e3 * peer_seconds(adapter, table, measures[:count], method)
        print(
            f"{method:15}{len(table):7}{len(measures):9}{ours:10.3f}{peer:10.2f}{peer / ours:8.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
