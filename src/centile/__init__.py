"""Fast, calibrated normative models of brain measures."""

from importlib import import_module
from typing import TYPE_CHECKING

from centile.errors import InputError
from centile.version import __version__

if TYPE_CHECKING:
    from centile.clinical.groups import groups
    from centile.clinical.predict import predict
    from centile.data.output import write
    from centile.data.reading import collect, read
    from centile.data.regions import region
    from centile.evaluation.check import check
    from centile.evaluation.compare import compare
    from centile.evaluation.cross_scores import cv_scores
    from centile.evaluation.evaluate import evaluate
    from centile.fitting import fit
    from centile.images.model import ImageModel, load
    from centile.model.harmonising import harmonize
    from centile.model.model import Model, combine
    from centile.published.importing import import_model
    from centile.reports.report import report
    from centile.simulation.cohort import synthetic_cohort
    from centile.simulation.demo import demo
    from centile.simulation.power import held_out_size, power
    from centile.simulation.study import simulate
    from centile.transformer import ZScorer

__all__ = [
    "ImageModel",
    "InputError",
    "Model",
    "ZScorer",
    "__version__",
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
    "power",
    "predict",
    "read",
    "region",
    "report",
    "simulate",
    "synthetic_cohort",
    "write",
]

# Loaded on first use, so that `centile --help` does not wait for pandas and SciPy.
_HOMES = {
    "Model": "model.model",
    "check": "evaluation.check",
    "collect": "data.reading",
    "region": "data.regions",
    "demo": "simulation.demo",
    "fit": "fitting",
    "harmonize": "model.harmonising",
    "held_out_size": "simulation.power",
    "power": "simulation.power",
    "simulate": "simulation.study",
    "load": "images.model",
    "read": "data.reading",
    "synthetic_cohort": "simulation.cohort",
    "write": "data.output",
    "ZScorer": "transformer",
    "ImageModel": "images.model",
    "report": "reports.report",
    "predict": "clinical.predict",
    "groups": "clinical.groups",
    "cv_scores": "evaluation.cross_scores",
    "combine": "model.model",
    "import_model": "published.importing",
    "evaluate": "evaluation.evaluate",
    "compare": "evaluation.compare",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'centile' has no attribute '{name}'")
    return getattr(import_module(f"centile.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
