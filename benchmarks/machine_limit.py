"""How far the solver is from the least time that its arithmetic could take on this machine."""

from unittest.mock import patch

import numpy as np
from harness import THALAMIC, timed
from threadpoolctl import threadpool_limits

import centile
from centile.solver import likelihood

NON_ZEROS = 15
"""In a row of the design: 9 for mu, 4 for sigma, and 1 for each shape."""
FAMILY_FLOPS = 290
"""For SHASHo's log density, 4 first and 10 second derivatives, with their exps and logs."""


def main() -> None:
    square = np.ones((1_000, 1_000))
    with threadpool_limits(1):
        flops = 2e9 / timed(lambda: square @ square).cpu
    # The predictors, the gradient, and one triangle of the Hessian.
    products = 2 * (2 * NON_ZEROS + NON_ZEROS * (NON_ZEROS + 1) / 2)
    least = (products + FAMILY_FLOPS) / flops
    print(f"Peak {flops / 1e9:.0f} GFLOP/s; at least {1e9 * least:.1f} ns for a cell in one pass")
    for people, sites, measures in ((2_374, 20, 120), (37_407, 87, 60)):
        table = centile.synthetic_cohort(people, sites, measures, seed=2027)
        seconds = timed(lambda table=table: centile.fit(table, workers=1, **THALAMIC), 3).cpu
        with patch.object(
            likelihood, "loglik_derivatives", wraps=likelihood.loglik_derivatives
        ) as loglik_derivatives:
            centile.fit(table, workers=1, **THALAMIC)
        cells = people * sum(len(call.args[1]) for call in loglik_derivatives.call_args_list)
        print(
            f"{people:,} people: {cells / people / measures:.1f} passes,"
            f" {1e9 * seconds / cells:.0f} ns a cell in each with all else included,"
            f" {seconds / cells / least:.1f} times the limit"
        )


if __name__ == "__main__":
    main()
