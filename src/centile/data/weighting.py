"""Read the columns that --weights and --related name."""

import re

import numpy as np
import scipy

from centile.arrays import Array
from centile.data.cells import Labels, labels
from centile.data.subjects import Subjects
from centile.data.table import Table
from centile.errors import InputError, counted
from centile.messages import how
from centile.notes import inform, warn

LARGE_FAMILY, LARGE_SHARE = 30, 0.1
"""More people than both of these is no family, but a site or a code for having no relatives."""
_FAMILY = re.compile(
    r"(fam|family|twin[ _.-]?pair|rel[ _.-]?family)[ _.-]?id|family|fid", re.IGNORECASE
)


def weighted_rows(table: Table, header: str) -> Array:
    """The rows in view that have a weight above zero."""
    if not table.holds_numbers(header):
        raise InputError(f"Weights must be numbers, and '{header}' does not hold any.")
    weights = table.numbers(header)
    if len(wrong := np.flatnonzero(weights < 0)):
        raise InputError(
            f"Weights cannot be negative, but '{header}' is in {table.naming(wrong)}. To leave a "
            "row out, give it a weight of 0."
        )
    if not (weights > 0).any():
        raise InputError(f"No row has a weight above zero in '{header}'.")
    for left_out, why, say in (
        (np.isnan(weights), f"no usable weight in '{header}'", warn),
        (weights == 0, "a weight of 0", inform),
    ):
        if len(rows := np.flatnonzero(left_out)):
            say(
                "left_out",
                f"Left out {counted(len(rows), 'row')} with {why}: {table.naming(rows)}.",
            )
    return table.rows[weights > 0]


def families(header: str, cells: Labels, person: Array) -> Array:
    """A number for each row. A blank is no relative, and all of a person's rows are one family."""
    people, known = person.max() + 1, cells.codes >= 0
    size = people + len(cells.names)
    links = np.ones(known.sum()), (person[known], people + cells.codes[known].astype(np.intp))
    graph = scipy.sparse.coo_array(links, shape=(size, size))
    family = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    sizes = np.bincount(family[np.unique(person)])
    if sizes.max() > max(LARGE_FAMILY, LARGE_SHARE * sizes.sum()):
        label = cells.names[np.flatnonzero(family[people:] == sizes.argmax())[0]]
        raise InputError(
            f"{sizes.max():,} of the {sizes.sum():,} people share '{label}' in '{header}', which "
            "is too many for one family. Leave the cell blank for those with no relatives."
        )
    return np.asarray(family[person])


def suggest_related(table: Table, subjects: Subjects) -> None:
    for header in filter(_FAMILY.fullmatch, table.names):
        if header not in table.ignored:
            codes = labels(table[header]).codes[~subjects.names.take(table.rows).duplicated()]
            if 1 < np.bincount(codes[codes >= 0]).max(initial=0) <= LARGE_FAMILY:
                inform(
                    "roles",
                    how(
                        f"If people who share '{header}' are relatives, add --related '{header}' "
                        "(related= in Python). Without it they count as strangers.",
                        "related",
                        plain=f"People who share '{header}' count as strangers, not as relatives.",
                        columns=[header],
                    ),
                )
