"""Judging data and models."""

from centile.analysis.evaluation.check import check_table
from centile.analysis.evaluation.compare import run_comparison
from centile.analysis.evaluation.evaluate import cross_validated, on_new_controls
from centile.api.model import submodels_of
from centile.api.signatures import function
from centile.api.tables import selected
from centile.checkpoints import Checkpoints
from centile.io.reading import as_table
from centile.options import CheckTable, Compare, Evaluate
from centile.reports.check import CheckReport
from centile.reports.comparison import ComparisonReport
from centile.reports.evaluation import EvaluationReport


@function(CheckTable)
def check(options: CheckTable) -> CheckReport:
    """Say what a table holds, and what in it looks wrong.

    Returns:
        A result that prints as a summary. Its tables are the attributes `sites`, `missing`,
        `suspects`, `duplicates` and `thin_ages`. Its method `figures()` draws the ages and a map of
        the sites, and `save(folder)` writes all of these.

    Example:
        >>> result = centile.check(controls)
        >>> result.sites["site"].tolist()
        ['site00', 'site01']
    """
    result = CheckReport.of(check_table(selected(options, needs_age=False), options.measures))
    if options.output is not None:
        result.save(options.output, options.figures)
    return result


@function(Evaluate)
def evaluate(options: Evaluate) -> EvaluationReport:
    """Say whether a model fits healthy people that it has not seen.

    Returns:
        A result that prints as a summary, and shows its report in a notebook. Its tables are the
        attributes `metrics`, `by_group`, `calibration`, `stability` and `left_out`. Its method
        `save(folder)` writes them and the report.

    Example:
        >>> result = centile.evaluate(controls, covariates="icv", folds=3)
        >>> result.metrics[["measure", "z_sd"]].round()
                     measure  z_sd
        0   Left-Hippocampus   1.0
        1  Right-Hippocampus   1.0
    """
    kept = Checkpoints.inside(options.output)
    if options.model is None:
        result = cross_validated(selected(options), options, kept)
    else:
        result = on_new_controls(
            submodels_of(options.model), as_table(options.data, options), options
        )
    return EvaluationReport.of(result).saved_to(options.output, kept, options.figures)


@function(Compare)
def compare(options: Compare) -> ComparisonReport:
    """Test several ways of fitting on the same healthy people, and rank them.

    Every model is cross-validated on the same folds.

    Returns:
        A result that prints as a summary, and shows its report in a notebook. Its tables are the
        attributes `ranking`, `metrics`, `by_group`, `calibration`, `times`, `learning`, `age_bins`,
        `stability` and `left_out`. Its method `save(folder)` writes them and the report.

    Example:
        >>> result = centile.compare(controls, methods=["ols", "mfp"], folds=3)
        >>> sorted(result.ranking["model"])
        ['mfp', 'ols']
    """
    kept = Checkpoints.inside(options.output)
    result = run_comparison(selected(options), options, kept)
    return ComparisonReport.of(result).saved_to(options.output, kept, options.figures)
