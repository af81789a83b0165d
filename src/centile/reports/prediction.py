"""The report of a prediction, with Ge et al.'s Figure S19."""

import numpy as np

from centile.analysis.clinical.predict import BASELINE, Prediction
from centile.errors import counted, listing
from centile.options import Predict
from centile.reports.figures import GUIDE, Figure, as_text, legend, line_style, panels
from centile.reports.page import Page, Paged


class PredictionReport(Prediction, Paged):
    FILES = Predict.files_in_output

    def page(self) -> Page:
        page, protocol = Page("What do the scores predict?"), self.protocol
        page.text(
            f"Each value is the mean of {counted(protocol.repeats, 'repeat')} of "
            f"{protocol.folds}-fold cross-validation. Chance and the p-values come from "
            f"{counted(protocol.permutations, 'shuffle')} of the target. A higher AUC is better, "
            "and so is a lower MAE."
        )
        if self.allowed_for:
            page.text(
                f"Like is compared with like in: {listing(self.allowed_for)}. That is taken out of "
                "the z-scores and of the raw values, patients and controls are weighted to be "
                "alike in it, and each shuffle keeps its link with the target."
            )
        page.text("Each q is its p, corrected for the number of tests in its column.")
        if (self.results["features"] == BASELINE).any():
            page.text(
                f"The baseline, “{BASELINE}”, uses no brain measure and is not tested. Its AUC is "
                "of everyone, unweighted, and shows how unlike the groups were to begin with. The "
                "other AUCs get no help from that, so set them against chance. Its MAE is the one "
                "that the brain measures have to beat."
            )
        page.add("list", items=self.warnings)
        page.table(self.results)
        for target in self.results.dropna(subset="value")["target"].unique():
            page.heading(target)
            page.figure(_figure(self, target), f"Prediction of {target}")
        return page


def _figure(result: Prediction, target: str) -> Figure:
    runs = result.runs[result.runs["target"] == target]
    metric = runs["metric"].iloc[0]
    figure, (row,) = panels(1, 1 + (metric == "auc"), 4.4, 3.6)
    edges = np.histogram_bin_edges(runs["value"][runs["permuted"]], "sqrt").tolist()
    for k, (name, of_features) in enumerate(runs.groupby("features", sort=False)):
        style = line_style(0 if name == BASELINE else k + 1) | {"marker": "", "lw": 1.8}
        shuffled = of_features["value"][of_features["permuted"]]
        found = of_features["value"][~of_features["permuted"]].mean()
        if len(shuffled):
            row[-1].hist(shuffled, edges, histtype="stepfilled", color=style["color"], alpha=0.25)
        row[-1].axvline(found, label=f"{as_text(name)}: {found:.3g}", **style)
        if metric == "auc":
            roc = result.roc[(result.roc["target"] == target) & (result.roc["features"] == name)]
            row[0].plot(roc["false_positives"], roc["sensitivity"], **style)
    row[-1].set(
        xlabel=metric.upper(), ylabel="shuffles", title="Found (lines) and by chance (shaded)"
    )
    if metric == "auc":
        row[0].axline((0, 0), slope=1, **GUIDE)
        row[0].set(xlabel="false positives", ylabel="sensitivity", title="ROC")
    figure.suptitle(as_text(target), fontweight="bold")
    legend(figure, row[-1], "lower center", 3)
    return figure
