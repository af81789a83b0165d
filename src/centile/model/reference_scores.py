"""Give a fitted model its `Joint`, from the z-scores of its own reference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from centile.arrays import Array, spaced
from centile.data.dataset import Dataset
from centile.model.cells import locate, whole_match, without_implausible
from centile.model.joint import can_join, learn_joint
from centile.model.plan import FitPlan
from centile.model.submodel import Submodel
from centile.notes import inform, muted
from centile.parallel import Workers, tuned_for_small_arrays

MIN_MEASURES, MAX_MEASURES = 3, 2_000
MIN_PEOPLE, MAX_PEOPLE = 50, 3_000
MIN_SHARE = 0.1
"""Of the people, who must have a measure for it to be joined to the others."""


def with_joint(
    submodels: Sequence[Submodel],
    plans: Sequence[FitPlan],
    dataset: Dataset,
    patients: Array,
    workers: Workers,
) -> list[Submodel]:
    """The first of them keeps it. `patients` are rows, as read, that the fit took for a lump."""
    parts = [
        (each, plan) for each, plan in zip(submodels, plans, strict=True) if each.bounds is None
    ]
    measures = sum(int(each.usable.sum()) for each, _ in parts)
    rows = np.flatnonzero(~np.isin(dataset.rows, patients))
    rows = spaced(rows[dataset.one_visit_each(rows)], MAX_PEOPLE)
    z, names = np.zeros((len(rows), 0)), np.zeros(0, dtype=str)
    if MIN_MEASURES <= measures <= MAX_MEASURES and len(rows) >= MIN_PEOPLE:
        people = dataset.take(rows)
        z = np.hstack([_as_if_new(each, plan, people, workers) for each, plan in parts])
        names = np.array([name for each, _ in parts for name in each.measures])
        enough = np.count_nonzero(~np.isnan(z), axis=0) >= max(MIN_SHARE * len(z), 0.8 * MIN_PEOPLE)
        kept = enough & list(map(can_join, names))
        z, names = z.compress(kept, axis=1), names[kept]
        z = z[np.count_nonzero(~np.isnan(z), axis=1) > 1]
    if len(names) < MIN_MEASURES or len(z) < MIN_PEOPLE:
        if measures > 1:
            inform(
                "joint",
                f"Focal scores and the overall centile need {MIN_MEASURES} to {MAX_MEASURES:,} "
                f"continuous measures of {MIN_PEOPLE} people or more, so this model has none.",
            )
        return list(submodels)
    with tuned_for_small_arrays():
        joint = learn_joint(z, names.tolist())
    return [replace(submodels[0], joint=joint), *submodels[1:]]


@np.errstate(all="ignore")
def _as_if_new(submodel: Submodel, plan: FitPlan, people: Dataset, workers: Workers) -> Array:
    """A fit lies closer to its own people than to new ones, and most so in the tails."""
    with muted():
        cells = without_implausible(
            locate(whole_match(submodel, plan.columns), people, fitted_on=True)
        )
    norm = submodel.predict(cells.covariates, cells.measures, workers, uncertain=False)
    # Single precision is ample for a sample's correlations, and twice as quick.
    z = norm.map(lambda tile, y: [tile.rough_z(y)], 1, cells.values)[0].astype(np.float32)
    z[cells.status != 0] = np.nan
    statistics = submodel.statistics
    edf, n = (np.sum([getattr(each, name) for each in statistics], axis=0) for name in ("edf", "n"))
    edf = np.nan_to_num(edf / n[:, None]).astype(np.float32)
    squares = np.minimum(z * z, 16)
    leverage = edf[:, 0] + squares * (edf[:, 1] / 2 + squares * edf[:, 2:].sum(axis=1) / 4)
    # A z that is widened gives back half of what holding it out would add.
    widened = getattr(submodel.strata[0].norm, "widening", "none") != "none"
    return np.asarray(z * (1 + np.minimum(leverage, 0.5)) ** (0.5 if widened else 1))
