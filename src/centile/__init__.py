"""Fast, calibrated normative models of brain measures."""

from importlib import import_module
from typing import TYPE_CHECKING

from centile.errors import InputError
from centile.version import __version__

if TYPE_CHECKING:
    from centile.data.output import write
    from centile.data.reading import collect, read
    from centile.data.regions import region
    from centile.evaluate.check import check
    from centile.model.fitting import fit
    from centile.model.model import Model, load
    from centile.simulate.cohort import synthetic_cohort
    from centile.simulate.demo import demo

__all__ = [
    "InputError",
    "Model",
    "__version__",
    "check",
    "collect",
    "demo",
    "fit",
    "load",
    "read",
    "region",
    "synthetic_cohort",
    "write",
]

# Loaded on first use, so that `centile --help` does not wait for pandas and SciPy.
_HOMES = {
    "Model": "model.model",
    "check": "evaluate.check",
    "collect": "data.reading",
    "region": "data.regions",
    "demo": "simulate.demo",
    "fit": "model.fitting",
    "load": "model.model",
    "read": "data.reading",
    "synthetic_cohort": "simulate.cohort",
    "write": "data.output",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'centile' has no attribute '{name}'")
    return getattr(import_module(f"centile.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
