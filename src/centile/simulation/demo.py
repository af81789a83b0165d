"""The demo: the whole job, on a synthetic cohort."""

from pathlib import Path

from centile.data.output import PathLike, write
from centile.errors import InputError, listing
from centile.figures.files import save_figures
from centile.model.fitting import fit
from centile.notes import log
from centile.simulation.cohort import synthetic_cohort

SHOWN = "Left-Hippocampus"
FILES = ("synthetic-cohort.csv", "norms.centile", "scores.csv", "curves.csv", "chart.png")


def demo(output: PathLike = "centile-demo", seed: int = 0) -> list[Path]:
    """Fit a synthetic multi-site cohort, score its patients, and return the files written."""
    paths = [Path(output) / name for name in FILES]
    cohort_file, model_file, scores_file, curves_file, chart_file = paths
    if not cohort_file.exists() and (taken := [path for path in paths if path.exists()]):
        raise InputError(f"The demo would overwrite {listing(taken)}. Choose another folder.")
    cohort = synthetic_cohort(people=2000, sites=10, patients=80, seed=seed)
    write(cohort, cohort_file)
    model = fit(cohort, where={"diagnosis": "control"}, covariates=["icv"])
    model.save(model_file)
    scores = model.score(cohort)
    write(scores, scores_file)
    write(model.curves(), curves_file)
    save_figures([model.plot(SHOWN, cohort, hue="diagnosis")], 1, chart_file)

    low = scores.loc[scores["measure"] == SHOWN, "centile"].to_numpy() < 2.5
    patient = (cohort["diagnosis"] == "patient").to_numpy()
    log.info(
        f"{SHOWN} is under the 2.5th centile in {low[patient].mean():.0%} of the synthetic "
        f"patients, and {low[~patient].mean():.1%} of the controls."
    )
    return paths
