"""What `adapt` found at each new site: its shift and scale, and any misfit that remains."""

import numpy as np
import pandas as pd

from centile.arrays import Array, all_present
from centile.data.cells import Labels
from centile.distributions.base import INTERVAL_Z
from centile.errors import counted, listing
from centile.model.adapting import LOCAL, Controls
from centile.model.dependence import dependence, shape_p
from centile.model.site_table import adapted_effects
from centile.model.submodel import Submodel
from centile.notes import inform, warn
from centile.terms.variables import SITE, Factor, take

FALSE_ALARMS = 0.05
MIN_TO_CHECK = 8
GOOD_ERROR = 0.1
"""The standard error of a shift, in SDs, that advice on more controls aims at."""
UNUSUAL_SHIFT = 4.0
"""In SDs of the reference's sites."""
SHIFTED = "an unusual shift"


@np.errstate(all="ignore")
def new_site_table(controls: Controls, submodel: Submodel, used: Array) -> pd.DataFrame:
    """A row for each new site and measure. Shifts are in SDs of the measure."""
    cells = controls.cells
    start, measures = controls.first - len(submodel.reference_sites), cells.measures
    shift, error, log_scale, unusual = adapted_effects(submodel)[:, measures, start:]

    rows = np.flatnonzero(used.any(axis=1))
    z = np.full(used.shape, np.nan)
    fitted = submodel.predict(take(cells.covariates, rows), measures, uncertain=False)
    z[rows] = fitted.drawn_z(cells.values[rows], fitted=True)
    z[~used], tables = np.nan, []
    for k, name in enumerate(submodel.adaptation.sites[start:]):
        here = rows[controls.sites[rows] == k]
        weights = controls.weights(here)
        drawn = here[weights.drawn(all_present(len(here)))[:, 0]]
        checks = len(shift.T) * len(cells.dataset.measures)  # Those of other submodels count too.
        faults = _faults(submodel, take(cells.covariates, drawn), z[drawn], checks)
        faults[(faults == "") & (np.abs(unusual[:, k]) > UNUSUAL_SHIFT)] = SHIFTED
        table = {
            "site": name,
            "measure": cells.names,
            "controls": weights.people(used[here]),
            "shift": shift[:, k],
            "shift_se": error[:, k],
            "scale": np.exp(log_scale[:, k]),
            "misfit": faults,
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _faults(submodel: Submodel, covariates: dict[str, Array], z: Array, checks: int) -> Array:
    """For each measure, what its z still shows, allowing for the number of tests."""
    if len(z) < MIN_TO_CHECK:
        return np.full(z.shape[1], "", dtype=object)
    # The reference's own error in a curve is shared by all of these controls.
    inflation = np.array(1 + len(z) / (submodel.people or np.inf))
    tests = {}
    for name, variable in submodel.variables.items():
        values = covariates[name]
        if name != SITE:
            predictor = (
                Labels(values, list(variable.levels)) if isinstance(variable, Factor) else values
            )
            tests[f"a different effect of {name}"] = dependence(z, predictor).p(inflation)
    tests["a different skew"] = shape_p(z, inflation)[0]
    p = np.nan_to_num(list(tests.values()), nan=1) * len(tests) * checks
    return np.where(
        p.min(axis=0) < FALSE_ALARMS, np.array(list(tests), object)[p.argmin(axis=0)], ""
    )


def announce_sites(table: pd.DataFrame) -> None:
    for site, found in table.dropna(subset="shift").groupby("site", sort=False):
        shift, error = found["shift"].abs().median(), found["shift_se"].median()
        more = round(GOOD_ERROR**-2 - error**-2)
        advice = f" About {more:,} more would make that {INTERVAL_Z * GOOD_ERROR:.1f}." * (more > 9)
        inform(
            "sites",
            f"{site}: {counted(found['controls'].max(), 'control')}. Shifts are typically "
            f"{shift:.2f} SD, known to +/- {INTERVAL_Z * error:.2f}.{advice}",
        )
        for fault, names in found[found["misfit"] != ""].groupby("misfit")["measure"]:
            who = "The controls" + f" at {site}" * (site != LOCAL)
            if fault == SHIFTED:
                warn(
                    "shift",
                    f"{who} differ from the norms by far more than scanners usually do, in "
                    f"{listing(names)}. These may be patients, or have been measured with other "
                    "software or in other units. The difference is taken to be the scanner's, so "
                    "it will not be a finding in anyone there.",
                )
            else:
                warn(
                    "misfit",
                    f"{who} show {fault} from the norms, which adapting cannot mend: "
                    f"{listing(names)}.",
                )
