"""The role that a column may have, going by its header and its values together.

A usual header counts unless the values rule it out. A near miss counts only if they fit. Some
values, such as words for female and male, speak for themselves.
"""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.data.cells import Labels, holds_numbers, labels, numbers
from centile.data.headers import DIAGNOSIS, ID, VISIT, plain, says, usual_role
from centile.data.regions import is_brain_measure
from centile.data.sexes import MAX_STRAYS, decoded
from centile.terms.variables import AGE, SEX, SITE

MAX_CATEGORIES = 50
_SIGNS = {
    ID: r"^(patno|mrn|case|patient|(patient|subj\w*|participant|record|case|study|hospital"
    r"|nhs|person) ?(id|no|nr|num|number|code))$",
    SEX: r"\w*gender|\w{0,4}sex|(fe)?male|m f|f m|geschlecht|sexe|sexo",
    AGE: r"(pt|scan|mri)?age(at\w+|yrs?|years|months|days)?",
    VISIT: r"visit|vis(code|no|num)|session|time ?point|wave|tp|event",
    SITE: r"\w{0,4}site(id|code|no)?|scanner\w*|institut\w*|cent(er|re)|hospital|clinic",
    DIAGNOSIS: r"diagnos[ie]s|diag|dx\w{0,4}|pathology|disease|disorder",
}
_NEAR = {role: re.compile(rf"\b({sign})\b") for role, sign in _SIGNS.items()}
# A search needs no wildcard at its start, where one would make it several times slower.
_ANY_SIGN = re.compile(
    re.sub(r"(?<=\|)\\w(\*|\{0,4\})", "", "|".join(_SIGNS.values()))
    .replace(" ?", " ")
    .replace(" ", ".?")
)
_ABOUT_SOMETHING_ELSE = re.compile(
    r"\b(partner|spouse|parent\w*|m[oa]t(her|ernal)|father|paternal|family|fam|sib\w*|twin|informant"
    r"|caregiver|rater|interviewer|examiner|history|hx|comorbid\w*|onset|duration|death|birth|ga"
    r"|gestation\w*|post\w*|lesion|tumou?r|injury|opposite|same|brain|pred\w*|gap|diff\w*|date|unused"
    r"|adjustment)\b"
)
_NOT_AGE_AT_SCAN = re.compile(
    r"\b(group|bin|band|range|cat\w*|first|diagnos\w*|dx|start|stop|menarche|menopause|school"
    r"|edu\w*|centred|centered|c|z|sq\w*|log|norm\w*|mental|bone|x)\b"
)
_GROUPING = re.compile(r"\b(group|grp|status|condit\w*|cohort|class|label|type|case)\b")
_HEALTHY = re.compile(r"(healthy|normal)?(controls?|volunteers?)|healthy|hc|neurotypical")
_PERHAPS_HEALTHY = re.compile(r"cn|nc|nl|td|tdc|cu|con|ctl|ctrl?|normal|nondemented")
_PATIENT = re.compile(
    r"(in|out)?patients?|patient(in|en|es?)|pa[cz]ient[ei]s?|cases?|diseased|ill|sick"
)
_ILLNESS = re.compile(
    r"(schizophreni|epilep|dement|alzheimer|parkinson|autis|bipolar|psychos|depress)\w*"
)
_PERHAPS_ILL = re.compile(r"pat|pts?|ad|[el]?mci|pd|ms|scz|sz|mdd|bd|asd|adhd|tle|ftd|affected")


class Strength(IntEnum):
    """From the best."""

    USUAL = 0
    NEAR = 1
    VALUES = 2


def may_have_role(header: str, is_number: bool) -> bool:
    """A quick look, which passes over a wide table's many measures."""
    return not is_number or bool(_ANY_SIGN.search(header.casefold()))


def is_near_id(header: str) -> bool:
    return says(_NEAR[ID], header)


def role_by_evidence(
    header: str, column: pd.Series, ids: pd.Series | None
) -> tuple[str, Strength] | None:
    if (role := usual_role(header)) == ID:
        return ID, Strength.USUAL
    if role == SITE and _names_groups(header, column):
        return DIAGNOSIS, Strength.VALUES
    if role and _fits(role, header, column, ids, near=False):
        return role, Strength.USUAL
    if says(_ABOUT_SOMETHING_ELSE, header) or (is_brain_measure(header) and holds_numbers(column)):
        return None
    for role, sign in _NEAR.items():
        if says(sign, header) and _fits(role, header, column, ids, near=True):
            return role, Strength.NEAR
    if column.dtype.kind in "fiu" or column.iloc[:200].nunique() > MAX_CATEGORIES:
        return None
    cells = labels(column)
    sexes = decoded(cells, {})
    # One letter alone could be married, or failed.
    plainly = {"F", "M"} <= {*sexes.names} or any(len(name) > 1 for name in cells.names[:1])
    if plainly and _share(sexes, lambda name: name in ("F", "M")) >= 1 - MAX_STRAYS / 2:
        return SEX, Strength.VALUES
    grouping = says(_GROUPING, header)
    if any(is_healthy(name, grouping) for name in cells.names):
        return DIAGNOSIS, Strength.VALUES
    return None


def _names_groups(header: str, column: pd.Series) -> bool:
    """As when the datasets that were put together are called patients and controls."""
    names, loose = labels(column).names, plain(header) in ("dataset", "study", "batch")
    return len(names) > 1 and any(is_healthy(name, loose) for name in names)


def is_healthy(name: str, in_a_diagnosis: bool = True) -> bool:
    """Outside a column of groups, CN may be China, and normal may be someone's hearing."""
    name = plain(name)
    return bool(_HEALTHY.fullmatch(name) or (in_a_diagnosis and _PERHAPS_HEALTHY.fullmatch(name)))


def names_patients(header: str, names: Sequence[str]) -> bool:
    """Whether a column's values call people patients, with no controls beside them to go by."""
    values, grouping = list(map(plain, names)), says(_GROUPING, header)
    signs = [_PATIENT]
    if not says(_ABOUT_SOMETHING_ELSE, header):
        signs += [_ILLNESS, _PERHAPS_ILL] if grouping else [_ILLNESS]
    ill = [any(sign.fullmatch(value) for sign in signs) for value in values]
    # Outside a column of groups, 'patient' beside 'parent' may only say who answered.
    return any(ill) and (grouping or all(ill))


def _share(cells: Labels, wanted: Callable[[str], bool]) -> float:
    counts = cells.counts()
    return float(counts[[wanted(name) for name in cells.names]].sum() / max(counts.sum(), 1))


def _fits(role: str, header: str, column: pd.Series, ids: pd.Series | None, near: bool) -> bool:
    if role == AGE:
        return _fits_age(header, column, near)
    if column.dtype.kind == "f" and column.nunique() > 8 and np.nanmean(column % 1 > 0) > 0.5:
        return role == VISIT and not near
    cells = labels(column)
    filled = cells.counts().sum() / max(len(column), 1)
    return bool(
        filled and _FITS[role](_Categories(plain(header), column, cells, filled, ids), near)
    )


def _fits_age(header: str, column: pd.Series, near: bool) -> bool:
    other = near and says(_NOT_AGE_AT_SCAN, header)
    if other or not holds_numbers(column) or np.isnan(ages := numbers(column)).all():
        return False
    # Such as a rating, or ages that were centred.
    return not near or (np.nanmedian(ages) > 0 and (len(ages) < 20 or column.nunique() > 2))


class _Categories(NamedTuple):
    """A column whose cells are taken as labels."""

    name: str
    column: pd.Series
    cells: Labels
    filled: float
    ids: pd.Series | None

    @property
    def levels(self) -> int:
        return len(self.cells.names)

    @property
    def like_people(self) -> bool:
        """A person has a few rows, where a site or a diagnosis has many."""
        return self.levels > max(2, len(self.column) / (5 if "hos" in self.name else 15))


def _fits_id(it: _Categories, near: bool) -> bool:
    groups = any(map(is_healthy, it.cells.names[:MAX_CATEGORIES]))
    return it.like_people and it.filled > 0.9 and not groups


def _fits_sex(it: _Categories, near: bool) -> bool:
    if not near:
        return it.levels <= MAX_CATEGORIES
    counts = decoded(it.cells, {}).counts()
    return np.sort(counts)[-2:].sum() >= (1 - MAX_STRAYS) * counts.sum() and it.filled > 0.5


def _fits_site(it: _Categories, near: bool) -> bool:
    few = it.levels <= max(MAX_CATEGORIES, len(it.column) / 2)
    shared = it.cells.counts().max() > 1 or len(it.column) < 20
    return few and (not near or (it.filled > 0.9 and shared))


def _fits_visit(it: _Categories, near: bool) -> bool:
    # SES is a class as often as a session, and a class stays the same within a person.
    unsure = near or (it.name == "ses" and not it.cells.names[0].lower().startswith("ses"))
    return not unsure or (it.ids is not None and _varies_within(it.cells, it.ids))


def _fits_diagnosis(it: _Categories, near: bool) -> bool:
    people = it.name == "patient" and it.like_people and it.levels > 8
    # Numbered groups that most people are in none of are a study's own subsamples.
    subsamples = it.name == "group" and it.filled < 0.5 and holds_numbers(it.column)
    return not (people or subsamples) and (not near or it.levels <= MAX_CATEGORIES)


_FITS = {
    ID: _fits_id,
    SEX: _fits_sex,
    SITE: _fits_site,
    VISIT: _fits_visit,
    DIAGNOSIS: _fits_diagnosis,
}


def _varies_within(cells: Labels, ids: pd.Series) -> bool:
    """In most of the people who have several rows."""
    repeated = ids.duplicated(keep=False).to_numpy()
    distinct = pd.Series(cells.codes[repeated]).groupby(ids[repeated].to_numpy()).nunique()
    return bool((distinct > 1).mean() > 0.5)
