"""What scores say about groups."""

from pathlib import Path

import pandas as pd

from centile.analysis.clinical.group_maps import group_maps
from centile.analysis.clinical.groups import GroupComparison
from centile.analysis.clinical.predict import run_prediction
from centile.analysis.clinical.score_set import read_scores
from centile.api.signatures import function
from centile.errors import InputError
from centile.io.files import is_path
from centile.io.reading import as_sources
from centile.options import CompareGroups, Predict, as_list
from centile.reports.groups import GroupsReport
from centile.reports.prediction import PredictionReport


@function(CompareGroups)
def groups(options: CompareGroups) -> GroupsReport | pd.DataFrame:
    """Compare each group's scores with the controls'.

    A scan that is in several tables is taken from the one whose fit left it out.

    Returns:
        A result that prints as a summary, and shows its report in a notebook. Its tables are the
        attributes `summary`, `shifts`, `extremes`, `lobes`, `overlap`, `people`, `sides`,
        `correlations` and `ancova`. Its method `save(folder)` writes them and the report. Given
        folders of maps, it writes maps to `output`, and returns a table with a row for each group.

    Example:
        >>> result = centile.groups(scores, control="control")
        >>> result.shifts[["group", "measure", "shift"]].round(1)
             group            measure  shift
        0  patient   Left-Hippocampus   -1.3
        1  patient  Right-Hippocampus   -1.5
    """
    sources, clinical = as_sources(options.scores), as_list(options.clinical)
    if folders := [Path(source) for source in sources if is_path(source) and Path(source).is_dir()]:
        unfit = len(folders) < len(sources) or clinical or options.covariates or options.measures
        if options.output is None or unfit or options.figures:
            raise InputError(
                "Folders of maps need an output, and take no tables, clinical scores or measures,"
                " and no --figures."
            )
        return group_maps(folders, options, Path(options.output))
    covariates = None if options.covariates is None else as_list(options.covariates)
    wanted = dict.fromkeys(clinical, "named as clinical")
    wanted |= dict.fromkeys(covariates or [], "named as a covariate")
    scores = read_scores(sources, options.measures, options.where, options.group, wanted)
    result = GroupComparison(
        *scores.grouped(options.control, options.labels), options.threshold, clinical, covariates
    )
    return GroupsReport.of(result).saved_to(options.output, figures=options.figures)


@function(Predict)
def predict(options: Predict) -> PredictionReport:
    """Test how well z-scores, and raw values, predict a diagnosis or symptoms.

    Each group is told from the controls by a linear support vector classifier. Symptoms are
    predicted by ridge regression. The example uses few repeats and shuffles, to be quick.

    Returns:
        A result that prints as a summary, and shows its report in a notebook. Its tables are the
        attributes `results`, `roc` and `runs`. Its method `save(folder)` writes them and the
        report.

    Example:
        >>> result = centile.predict(scores, control="control", repeats=2, permutations=20)
        >>> result.results[["target", "features", "metric"]]
                            target               features metric
        0  patient against control               z-scores    auc
        1  patient against control             raw values    auc
        2  patient against control  demographics and site    auc
    """
    return PredictionReport.of(run_prediction(options)).saved_to(
        options.output, figures=options.figures
    )
