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

import lazy_loader

# The names in __init__.pyi load on first use, so that `centile --help` does not wait for pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
