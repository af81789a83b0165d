"""The list of ready norms."""

import pandas as pd

from centile.api.signatures import function
from centile.api.tables import saved
from centile.options import Norms
from centile.published.catalogue import catalogue


@function(Norms)
def norms(options: Norms) -> pd.DataFrame:
    """One row for each of the ready norms, whose name stands wherever a model's path does.

    Those that are not `at_hand` are downloaded when they are first used, and not by this.
    """
    return saved(catalogue(), options.output)
