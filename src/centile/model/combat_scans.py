"""The scans that ComBat learns from, and which of them are of one head."""

from functools import partial

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.dataset import Dataset
from centile.data.reference import Reference
from centile.data.sexes import parse_codes
from centile.methods.base import Training
from centile.methods.preparation import Scans
from centile.model.coded import coded
from centile.model.plan import FitPlan

TRAVEL_YEARS = 2


def combat_scans(dataset: Dataset, plan: FitPlan, reference: Reference) -> Scans | None:
    """ComBat learns from every visit, even where the norm takes one for each person."""
    if not plan.steps.harmonize:
        return None
    found = coded(dataset, plan.columns, reference.variables, parse_codes(dataset.schema.sex_codes))
    unknown = np.any([gaps for _, gaps in found.values()], axis=0)
    rows = np.concatenate([reference.rows, reference.repeats[~unknown[reference.repeats]]])
    covariates = {name: values[rows] for name, (values, _) in found.items()}
    values = partial(dataset.block, rows=rows)
    training = Training(covariates, reference.variables, values, len(dataset.measures))
    if plan.each_person_once:
        training = training._replace(weights=dataset.weights(rows))
    return Scans(training, _heads(dataset)[rows])


def _heads(dataset: Dataset) -> Array:
    """Each row's person, where one ID with one sex and about one age at several sites is one too.

    If such rows are of strangers after all, ComBat finds that they are no more alike than others.
    """
    person = dataset.person if dataset.subjects.trusted else np.arange(len(dataset))
    if dataset.names.is_unique:
        return person
    sex = dataset.sex.codes if dataset.sex else 0
    rows = pd.DataFrame({"id": dataset.names, "sex": sex, "age": dataset.ages, "person": person})
    namesakes = rows.groupby(["id", "sex"])
    span = namesakes["age"].transform("max") - namesakes["age"].transform("min")
    same = (span <= TRAVEL_YEARS) & (rows["id"] != "")
    return np.where(same, namesakes["person"].transform("min"), person)
