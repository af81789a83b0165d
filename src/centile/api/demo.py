"""The demo: the whole job, on a synthetic thalamic cohort with a known atrophy."""

from pathlib import Path

import pandas as pd

from centile.analysis.simulation.synthetic import ATROPHIED, ATROPHY, THALAMIC, synthetic_cohort
from centile.api.clinical import groups
from centile.api.models import fit
from centile.api.report import report
from centile.api.signatures import Paths, function
from centile.errors import InputError, listing
from centile.io.archive import check_model_output
from centile.io.writing import write
from centile.notes import inform
from centile.options import Demo
from centile.reports.figures import save_figures, save_for_print
from centile.reports.page import REPORT

SHOWN = "Left-Thalamus"
FILES = """synthetic-cohort.csv norms.centile cv-scores.csv scores.csv curves.csv chart.png groups
    model.html cohort.html person.html""".split()


@function(Demo)
def demo(options: Demo) -> list[Path]:
    """Fit a synthetic cohort from several sites, score its patients, and write the reports.

    Returns:
        The paths of the main files that were written. The last is one patient's report.

    Example:
        >>> centile.demo("centile-demo")[-1].name
        'person.html'
    """
    paths = [Path(options.output) / name for name in FILES]
    cohort_file, model_file, cv_file, scores_file, curves_file, chart_file, folder, *pages = paths
    if not cohort_file.exists() and (taken := [path for path in paths if path.exists()]):
        raise InputError(f"The demo would overwrite {listing(taken)}. Choose another folder.")
    check_model_output(model_file)
    cohort = synthetic_cohort(
        people=2000, sites=10, measures=THALAMIC, patients=80, seed=options.seed
    )
    write(cohort, cohort_file)
    model = fit(
        cohort,
        where={"diagnosis": "control"},
        covariates=["icv"],
        cv_scores=cv_file,
        note="Synthetic data, from `centile demo`.",
    )
    model.save(model_file)
    patients = cohort[cohort["diagnosis"] == "patient"]
    write(model.score(patients), scores_file)
    write(model.curves(), curves_file)
    chart = model.plot(SHOWN, cohort, hue="diagnosis")
    save_figures([chart], 1, chart_file)
    if options.figures:
        save_for_print(chart, chart_file.with_suffix(f".{options.figures}"))
    found = groups(
        [cv_file, scores_file],
        control="control",
        clinical="symptom_score",
        output=folder,
        figures=options.figures,
    )
    inform(
        "analysis",
        f"The synthetic patients have lost {ATROPHY} SD in {listing(ATROPHIED)}.\n{found}",
    )

    report(model, output=pages[0], figures=options.figures)
    report(model, cohort, output=pages[1], figures=options.figures)
    person = patients[patients["age"].between(50, 75)][1:2]
    before = person.assign(age=person["age"] - 4)
    before[list(THALAMIC)] *= [1.08 if name.endswith(ATROPHIED) else 1.01 for name in THALAMIC]
    report(model, pd.concat([before, person]), person="*", output=pages[2], figures=options.figures)
    return Paths([*paths[:6], folder / REPORT, *pages])
