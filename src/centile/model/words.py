"""Say what was fitted, as a table and in plain words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.errors import counted, listing
from centile.families import PARAMETERS
from centile.fitted.whole import Stratum
from centile.methods.screening import STATUS_MEANINGS
from centile.model.contents import Contents
from centile.terms.variables import Factor


def _labelled(contents: Contents) -> list[tuple[str, Stratum]]:
    by = contents.variables.get(contents.fitted.by or "")
    labels = (
        [f"{contents.fitted.by} {level}: " for level in by.levels]
        if isinstance(by, Factor)
        else [""]
    )
    return list(zip(labels, contents.fitted.strata, strict=True))


def statuses(contents: Contents) -> Array:
    """Each measure's status is that of the first level of `by` to fail."""
    return first_failure([stratum.records.status for stratum in contents.fitted.strata])


def first_failure(fits: Sequence[Array]) -> Array:
    """For each measure, over several fits. It is ok only if all are."""
    status = np.array(fits)
    return status[(status != "ok").argmax(axis=0), range(status.shape[1])]


def summary(contents: Contents) -> pd.DataFrame:
    """Counts are summed over the levels of `by`."""
    strata, measures = _labelled(contents), range(len(contents.measures))
    n, left_out, deviance, edf = (
        np.array([getattr(stratum.records, name) for _, stratum in strata])
        for name in ("n", "left_out", "deviance", "edf")
    )
    words = [[_measure_words(stratum, k) for _, stratum in strata] for k in measures]
    table = {
        "measure": contents.measures,
        "n": n.sum(axis=0),
        "family": strata[0][1].norm.family_name,
        "edf": edf.sum(axis=(0, 2)),
        "deviance": deviance.sum(axis=0),
        "status": statuses(contents),
        "method": contents.method,
        "scale": [
            "log" if any("a log scale" in text for text in own) else "linear" for own in words
        ],
        "left_out": left_out.sum(axis=0),
        **{
            f"edf_{name}": column
            for name, column in zip(PARAMETERS, edf.sum(axis=0).T, strict=True)
        },
        "description": [
            " | ".join(a + b for (a, _), b in zip(strata, own, strict=True)) for own in words
        ],
    }
    if contents.method == "mfp":
        table["powers"] = [
            " | ".join(a + s.records.details[k] for a, s in strata) for k in measures
        ]
    return pd.DataFrame(table)


def _measure_words(stratum: Stratum, k: int) -> str:
    records = stratum.records
    if records.status[k] != "ok":
        return f"not fitted: {STATUS_MEANINGS[records.status[k]]}"
    spread = f" and {records.edf[k, 1]:.1f} for spread" if records.edf[k, 1] else ""
    words = [f"{records.edf[k, 0]:.1f} df for location{spread}"] if records.edf[k, 0] >= 0 else []
    words.append(records.details[k])
    words += stratum.norm.describe(k)
    words += [f"{counted(records.left_out[k], 'value')} left out"] if records.left_out[k] else []
    return "; ".join(filter(None, words))


def failure_notes(contents: Contents) -> list[str]:
    notes = []
    for label, stratum in _labelled(contents):
        for name, meaning in STATUS_MEANINGS.items():
            if failed := [
                contents.measures[k] for k in np.flatnonzero(stratum.records.status == name)
            ]:
                place = f" for {label[:-2]}" if label else ""
                notes.append(f"Not fitted{place}, because {meaning} ({name}): {listing(failed)}.")
    return notes
