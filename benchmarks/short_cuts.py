"""How far the solver's short cuts move z, in synthetic cohorts with heavy tails."""

import logging
from unittest.mock import patch

import numpy as np
from harness import MODELS, heavy_tailed

import centile

COHORTS = (
    (1_850, 15, 3, 100),
    (2_000, 25, 4, 80),
    (2_200, 6, 2.5, 50),
    (2_374, 20, 5, 50),
    (2_600, 40, 6, 200),
    (4_000, 10, 4, 120),
    (12_000, 50, 5, 50),
)
"""People, sites, and the df and the scale of the t noise."""
MEASURES = 150


def main() -> None:
    logging.getLogger("centile").setLevel(logging.ERROR)
    for name, options in MODELS.items():
        moves = []
        for seed, (people, sites, df, scale) in enumerate(COHORTS, start=500):
            table = heavy_tailed(people, sites, MEASURES, df, scale, seed)
            quick = centile.fit(table, **options).score(table)
            with patch("centile.solver.likelihood.MANY_VALUES", np.inf):
                plain = centile.fit(table, **options).score(table)
            moves += (quick.z - plain.z).abs().groupby(quick.measure).max().dropna().tolist()
        usual, rare, most = np.quantile(moves, [0.5, 0.99, 1])
        print(
            f"{name}: of {len(moves):,} measures, the largest move is under {usual:.5f} in half, "
            f"under {rare:.4f} in 99%, and at most {most:.4f}"
        )


if __name__ == "__main__":
    main()
