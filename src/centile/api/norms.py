"""The list of ready norms."""

import pandas as pd

from centile.api.signatures import function
from centile.api.tables import saved
from centile.options import Norms
from centile.published.catalogue import catalogue


@function(Norms)
def norms(options: Norms) -> pd.DataFrame:
    """List the ready norms. The name of one can be given wherever a model's path can.

    Returns:
        A table with a row for each. Those that are not `at_hand` are downloaded when they are first
        used, and not by this function.

    Example:
        >>> "open" in centile.norms()["name"].tolist()
        True
    """
    return saved(catalogue(), options.output)
