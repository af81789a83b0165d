"""Which of a table's columns are measures, and why the others are not."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from centile.data.dates import is_date
from centile.data.elapsed import is_elapsed
from centile.data.headers import ROW_INDEX, Headers, is_not_brain, meaning, usual_role, words_of
from centile.data.regions import is_brain_measure, region
from centile.data.sides import is_derived
from centile.data.table import Table
from centile.errors import InputError
from centile.options import as_list


def select_measures(
    table: Table, patterns: Sequence[str] | str | None, taken: Collection[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """The measures, and the columns passed over for each reason."""
    others = [name for name in table.names if name not in taken]
    if patterns is not None:
        others = list(dict.fromkeys(n for p in as_list(patterns) for n in _named(table, p, taken)))
    anatomical = patterns is None and any(region(n) and is_brain_measure(n) for n in others)
    covariates, about_people = set(map(meaning, taken)), set(table.origin.about_people)
    usual = set(table.usual_headers)

    def reason(name: str) -> str | None:
        if not table.holds_numbers(name):
            return "not numbers"
        if region(name) and table.find(name) != name:
            return "an empty copy of another column"
        if name in table.ignored and name not in as_list(patterns):
            return "ignored"
        if patterns is not None or is_derived(name):
            return None
        if region(name):
            return "a copy of a covariate" if meaning(name) in covariates else None
        if ROW_INDEX.fullmatch(name) and (anatomical or name.lower() != "x"):
            return "a row index"
        if role := (name in usual and usual_role(name)) or table.evidence.get(name, [None])[0]:
            return f"an unused {role} column"
        if "id" in name.lower() and words_of(name)[-1] == "id":
            return "an ID"
        if is_elapsed(name) or is_date(name):
            return "a time"
        if name in about_people or (
            anatomical and is_not_brain(name) and not is_brain_measure(name)
        ):
            return "not brain measures"
        return None

    columns = defaultdict(list)
    for name in others:
        columns[reason(name)].append(name)
    return columns[None], {why: names for why, names in columns.items() if why}


def _named(table: Table, pattern: str, taken: Collection[str]) -> list[str]:
    found = [name for name in matching(pattern, table) if name not in taken]
    if not found:
        header = table.require(pattern, "named as a measure")
        raise InputError(f"'{header}' already has another role, so it is not a measure.")
    if _is_glob(pattern, table):
        return found
    if not table.holds_numbers(found[0]):
        raise InputError(f"The measure '{found[0]}' does not hold numbers.")
    return found


def _is_glob(pattern: str, headers: Headers) -> bool:
    return bool(set(pattern) & set("*?[")) and pattern not in headers


def matching(pattern: str, headers: Headers) -> list[str]:
    """The name itself, or the names that a glob pattern matches in any letter case."""
    if _is_glob(pattern, headers):
        return [name for name in headers.names if fnmatchcase(name.casefold(), pattern.casefold())]
    found = headers.find(pattern)
    return [] if found is None else [found]
