"""Fast, calibrated normative models of brain measures.

The example in each docstring starts from this synthetic cohort, and from a model of its healthy
people. The example of a method also carries on from that of its class.

Example:
    >>> import numpy as np
    >>> import pandas as pd
    >>> import centile
    >>> regions = ["Left-Hippocampus", "Right-Hippocampus"]
    >>> cohort = centile.synthetic_cohort(200, sites=2, measures=regions, patients=30)
    >>> controls, patients = cohort[:200], cohort[200:]
    >>> model = centile.fit(controls, covariates="icv")
    >>> held_out = centile.cv_scores(controls, covariates="icv")
    >>> scores = pd.concat([held_out, model.score(patients)])
    >>> rng = np.random.default_rng(0)
    >>> later = cohort.assign(age=cohort["age"] + 2)  # Everyone is scanned again.
    >>> later[regions] *= rng.normal(0.99, 0.01, (230, 2))
    >>> visits = pd.concat([cohort, later])
"""

# The names load on first use, so that `centile --help` does not wait for pandas.
lazy from centile.analysis.simulation.power import held_out_size
lazy from centile.analysis.simulation.synthetic import synthetic_cohort
lazy from centile.api.clinical import groups, predict
lazy from centile.api.demo import demo
lazy from centile.api.evaluation import check, compare, evaluate
lazy from centile.api.figures import plot_brain
lazy from centile.api.images import ImageModel
lazy from centile.api.model import Model
lazy from centile.api.models import combine, cv_scores, fit, harmonize, import_model, load
lazy from centile.api.norms import norms
lazy from centile.api.report import report
lazy from centile.api.signatures import notes_of
lazy from centile.api.simulation import power, simulate
lazy from centile.api.tables import collect, read
lazy from centile.api.transformer import ZScorer
lazy from centile.data.regions import region
lazy from centile.errors import InputError
lazy from centile.io.writing import write
lazy from centile.notes import Note
lazy from centile.version import __version__
lazy from centile.web import app

__all__ = [
    "ImageModel",
    "InputError",
    "Model",
    "Note",
    "ZScorer",
    "__version__",
    "app",
    "check",
    "collect",
    "combine",
    "compare",
    "cv_scores",
    "demo",
    "evaluate",
    "fit",
    "groups",
    "harmonize",
    "held_out_size",
    "import_model",
    "load",
    "norms",
    "notes_of",
    "plot_brain",
    "power",
    "predict",
    "read",
    "region",
    "report",
    "simulate",
    "synthetic_cohort",
    "write",
]
