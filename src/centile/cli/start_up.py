"""Spare a command the imports that it has no use for."""

import sys
from importlib.util import LazyLoader, find_spec, module_from_spec


def defer_numpy_tools() -> None:
    """SciPy copies all of NumPy's names, and so loads these, for a twentieth of a short command."""
    for name in {"numpy.f2py", "numpy.testing"} - sys.modules.keys():
        if (spec := find_spec(name)) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            sys.modules[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(sys.modules["numpy"], name.removeprefix("numpy."), module)
