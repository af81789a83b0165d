"""Studies on known truths."""

from collections.abc import Mapping
from typing import Any

from centile.analysis.simulation.power import find_power
from centile.analysis.simulation.study import PAPER_TRUTHS, run_study
from centile.analysis.simulation.truths import TRUTHS, FunctionTruth, ModelTruth, Truth
from centile.api.model import Model, submodels_of
from centile.api.signatures import function
from centile.checkpoints import Checkpoints
from centile.errors import InputError, one_of
from centile.io.writing import write
from centile.options import Power, Simulate, Simulating
from centile.reports.figures import save_figures
from centile.reports.study import PowerReport, StudyReport


@function(Simulate)
def simulate(options: Simulate) -> StudyReport:
    """Fit many synthetic samples, and measure how far their centiles are from the truth.

    The truths and the methods may each be a single one, a list, or a dict that names them.

    Returns:
        A result that prints as a summary, and shows its report in a notebook. Its tables are the
        attributes `overall` and `by_age`. Its method `save(folder)` writes them and the report.

    Example:
        >>> study = centile.simulate("linear", [100, 400], "ols", centiles=[5], repetitions=20)
        >>> study.overall[["n", "method", "failed"]]
             n method  failed
        0  100    ols       0
        1  400    ols       0
    """
    given, kept = options.truths, Checkpoints.inside(options.output)
    truths = _named_truths(PAPER_TRUTHS if given is None and not options.model else given, options)
    study = StudyReport.of(run_study(truths, options, kept))
    study.saved_to(options.output, kept, options.figures)
    if options.samples is not None:
        write(study.samples(), options.samples)
    return study


@function(Power)
def power(options: Power) -> PowerReport:
    """Find how many people a centile needs, or how far a cut-off can be trusted.

    With `error`, it finds the number of people that achieves it. Otherwise it says how many healthy
    and affected people the cut-off flags.

    Returns:
        A result that prints as the answer in words. Its tables are the attributes `by_size` and
        `by_age`, and its method `plot()` draws them.

    Example:
        >>> answer = centile.power("linear", people=200, centile=5, method="ols")
        >>> flagged = answer.by_age["false_positives"].mean()  # In percent of healthy people.
        >>> print(f"{flagged:.0f}")
        5
    """
    ((name, truth),) = _named_truths(None if options.model else options.truth, options).items()
    answer = PowerReport.of(find_power(name, truth, options))
    if options.output is not None:
        save_figures([answer.plot()], 1, options.output)
    return answer


def _named_truths(truths: Any, options: Simulating) -> dict[str, Truth]:
    def resolved(truth: Any) -> tuple[str, Truth]:
        if isinstance(truth, str):
            return truth, TRUTHS[one_of("truth", truth, TRUTHS)]
        if isinstance(truth, Model):
            fitted = ModelTruth(submodels_of(truth), options.measure, options.at)
            return fitted.measure, fitted
        name = getattr(truth, "__name__", "truth")
        return name, truth if isinstance(truth, Truth) else FunctionTruth(truth)

    if isinstance(truths, Mapping):
        found = [(name, resolved(truth)[1]) for name, truth in truths.items()]
    else:
        listed = truths if isinstance(truths, list | tuple) else [truths] * (truths is not None)
        found = list(map(resolved, listed))
    found += [resolved(Model(submodels_of(options.model)))] if options.model else []
    if len(dict(found)) < len(found):
        raise InputError("Two truths have the same name. Give them as a dict, under names.")
    return dict(found)
