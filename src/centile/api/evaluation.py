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
    """Say what a table holds, and what in it looks wrong."""
    result = CheckReport.of(check_table(selected(options, needs_age=False), options.measures))
    if options.output is not None:
        result.save(options.output, options.figures)
    return result


@function(Evaluate)
def evaluate(options: Evaluate) -> EvaluationReport:
    """Say whether a model fits healthy people that it has not seen."""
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
    """Cross-validate several models on identical folds of healthy people, and rank them."""
    kept = Checkpoints.inside(options.output)
    result = run_comparison(selected(options), options, kept)
    return ComparisonReport.of(result).saved_to(options.output, kept, options.figures)
