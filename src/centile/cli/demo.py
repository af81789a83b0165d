from pathlib import Path

import centile
from centile.cli.options import Output
from centile.notes import log


def demo(*, output: Output = Path("centile-demo"), seed: int = 0) -> None:
    """Fit a synthetic cohort, score its patients, and write the reports.

    Args:
        output: The folder to write to.
        seed: Sets the synthetic cohort.
    """
    for path in centile.demo(output, seed):
        log.info(f"Wrote {path}")
