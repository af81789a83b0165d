"""A user's table, read without ever being changed."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data import cells
from centile.data.cells import Labels
from centile.data.evidence import Strength, is_near_id, may_have_role, role_by_evidence
from centile.data.headers import ID, USUAL_HEADERS, Headers, meaning, usual_form, usual_role
from centile.data.regions import region
from centile.errors import InputError, counted, listing
from centile.messages import how
from centile.notes import warn


@dataclass
class Origin:
    """What reading learnt that a DataFrame cannot show.

    It travels in the frame's `attrs` as one JSON string, which pandas copies cheaply and can save.
    """

    conflicts: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """Ambiguous columns, which are an error only for a job that uses them. Each has its message,
    and the IDs whose cells were blanked; none if the whole column is in doubt."""
    about_people: list[str] = field(default_factory=list)
    """Columns from files of demographics, which are not measures by default."""
    once_a_person: list[str] = field(default_factory=list)
    """Those of them that have one value for all of a person's visits."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Origin:
        return cls(**json.loads(frame.attrs.get("centile", "{}")))

    def attached_to(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs = {"centile": json.dumps(asdict(self))} if self != Origin() else {}
        return frame


KEPT_CELLS = 4_000_000
"""A table of no more is made an array once, as each job reads it several times."""
THICKEST = 10
"""A cortical region with larger values than this is an area or a volume."""


def with_sources(frame: pd.DataFrame, files: Labels) -> pd.DataFrame:
    """Mark this very frame with each row's file. In `attrs`, that would outlive a sort."""
    vars(frame)["_sources"] = frame.index, files
    return frame


class Table(Headers):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.origin = Origin.of(frame)
        index, files = vars(frame).get("_sources", (None, None))
        unknown = Labels(np.zeros(len(frame), dtype=np.intp), ["the table"])
        self.sources: Labels = files if index is frame.index else unknown
        """The file that each row came from."""
        if any(name is not None and name not in frame for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        super().__init__(str(name).strip() for name in frame.columns)
        self._frame = frame
        self._positions = {name: index for index, name in enumerate(self.names)}
        self._repeated = {name for name, n in Counter(self.names).items() if n > 1}
        self._holds_numbers: dict[str, bool] = {}  # Every view shares it.
        self.rows: Array = np.arange(len(frame))
        """The positions, in the table as read, of those in view."""
        self.id_column: str | None = None
        self.ignored: frozenset[str] = frozenset()
        """Columns that get no role, and are no measures, unless they are named."""

    def view(self, rows: Array, id_column: str | None) -> Table:
        """Some rows, named by this column in messages. Headers still go by the whole table."""
        view = copy(self)
        view.rows, view.id_column = rows, id_column
        return view

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, header: str) -> pd.Series:
        if header not in self and (sides := self._sides_of_total(header)):
            total = self.numbers(sides[0]) + self.numbers(sides[1])
            mean = (known := region(header)) and known.kind == "thickness"
            return pd.Series(total / 2 if mean else total, name=header)
        return self._in_view(self._frame.iloc[:, self._position(header)])

    def _in_view(self, cells: Any) -> Any:
        return cells if len(self.rows) == len(cells) else cells.iloc[self.rows]

    def _position(self, header: str) -> int:
        """Every use of a column comes through here, so here an ambiguous one is refused."""
        if header in self._repeated:
            raise InputError(f"More than one column is named '{header}'. Rename or remove one.")
        if header in self.origin.conflicts:
            message, ids = self.origin.conflicts[header]
            blanked = self.whole(self.names[0]).isin(ids) & self.whole(header).isna()
            if not ids or self._in_view(blanked).any():
                way = how(
                    f" Or leave those rows out, with --where '{header}!='.",
                    "where",
                    choices=[f"{header}!="],
                )
                raise InputError(message + way if ids else message)
        return self._positions[header]

    def whole(self, header: str) -> pd.Series:
        """All of a column, in view or not, and even if it is in doubt."""
        return self._frame.iloc[:, self._positions[header]]

    def usual_columns(self, role: str) -> list[str]:
        """The best first. An ID in the first column is the one that files were joined on."""
        order = ["first", *USUAL_HEADERS[role], None]
        first = self.names[0] if role == ID else None

        def rank(name: str) -> tuple[int, int]:
            form = "first" if name == first else usual_form(name)
            return self.evidence[name][1], order.index(form if form in order else None)

        found = (name for name, (its, _) in self.evidence.items() if its == role)
        return sorted((name for name in found if name not in self.ignored), key=rank)

    @cached_property
    def usual_headers(self) -> list[str]:
        return list(filter(usual_role, self.names))

    @cached_property
    def evidence(self) -> dict[str, tuple[str, Strength]]:
        """The role that each column may have."""
        likely = compress(
            self.names, map(may_have_role, self.names, self._plain_numbers, strict=True)
        )
        names = dict.fromkeys([*self.usual_headers, *likely])
        people = [name for name in names if usual_role(name) == ID] or filter(is_near_id, names)
        ids = next(map(self.whole, people), None)
        found = {name: role_by_evidence(name, self.whole(name), ids) for name in names}
        return {name: role for name, role in found.items() if role}

    def find(self, name: str) -> str | None:
        """A column of zeros or of nothing never wins over another spelling of its region."""
        if name in self and not (region(name) and self.is_placeholder(name)):
            return name
        spellings = self.by_meaning.get(meaning(name), [])
        if len(spellings) > 1 and region(name):
            spellings = [s for s in spellings if not self.is_placeholder(s)] or spellings
            # Stacking leaves gaps in a second spelling, and tools round differently.
            values = np.array([cells.numbers(self.whole(s)) for s in spellings])
            agree = (np.isnan(values) | np.isclose(own, values, rtol=1e-4) for own in values)
            full = [s for s, same in zip(spellings, agree, strict=True) if same.all()]
            if name not in spellings and full:
                return min(full, key=lambda s: s.casefold() != name.casefold())
        return name if name in spellings else self.choose(name, spellings)

    def require(self, name: str, purpose: str) -> str:
        return name if self._sides_of_total(name) else super().require(name, purpose)

    def _sides_of_total(self, name: str) -> tuple[str, str] | None:
        """A whole-brain thickness or area is worked out from the hemispheres', if need be."""
        known = region(name)
        if not known or known.atlas != "global" or known.side or self.find(name):
            return None
        left, right = (self.find(f"{side}_{known.structure}_{known.kind}") for side in ("lh", "rh"))
        return (left, right) if left and right else None

    def find_measure(self, name: str, typical: float) -> str | None:
        """As `find`, but a cortical name with no kind matches a thickness if its values are."""
        found, known = self.find(name), region(name)
        if found is not None or known is None or known.kind not in (None, "thickness"):
            return found
        other = known._replace(kind=None if known.kind else "thickness")
        found = self.choose(name, self.by_meaning.get(other, []))
        if found is None or not typical < THICKEST:
            return None
        values = cells.numbers(self.whole(found))
        return found if np.sum(values < THICKEST) > np.sum(values >= THICKEST) else None

    def is_placeholder(self, header: str) -> bool:
        """Whether it is empty or all zeros, beside another spelling of the same region."""
        if len(self.by_meaning[meaning(header)]) < 2:
            return False
        return not np.nan_to_num(cells.numbers(self.whole(header))).any()

    @cached_property
    def _plain_numbers(self) -> list[bool]:
        return [isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in self._frame.dtypes]

    def holds_numbers(self, header: str) -> bool:
        if header not in self:
            return bool(self._sides_of_total(header))
        if header not in self._holds_numbers:
            plain = self._plain_numbers[self._positions[header]]
            self._holds_numbers[header] = plain or cells.holds_numbers(self.whole(header))
        return self._holds_numbers[header]

    def numbers(self, header: str) -> Array:
        """A fresh array. Cells that hold text are missing, and named."""
        column = self[header]
        if len(bad := cells.unreadable(column)):
            warn(
                "unreadable",
                f"'{header}' has {counted(len(bad), 'cell')} with text such as "
                f"'{column.iloc[bad[0]]}', taken as missing: {self.naming(bad)}.",
            )
        return cells.numbers(column)

    def number_columns(self, headers: Sequence[str]) -> NumberColumns:
        positions = np.array([self._position(header) for header in headers], dtype=np.intp)
        text = np.flatnonzero(~np.array(self._plain_numbers, dtype=bool)[positions]).tolist()
        converted = {k: self.numbers(headers[k]) for k in text}
        return NumberColumns(self._frame, self.rows, positions, converted)

    @property
    def in_doubt(self) -> bool:
        """Whether any column is ambiguous, in whole or in part."""
        return bool(self._repeated or self.origin.conflicts)

    def unambiguous(self, headers: Sequence[str]) -> list[str]:
        doubtful = self._repeated | {n for n, (_, ids) in self.origin.conflicts.items() if not ids}
        return [name for name in headers if name not in doubtful]

    def usable(self, headers: Iterable[str]) -> list[str]:
        return [name for name in self.unambiguous(list(headers)) if name not in self.ignored]

    def as_typed(self, headers: Sequence[str]) -> pd.DataFrame:
        """Those of the columns that are not in doubt, for passing on."""
        names = self.unambiguous(headers)
        frame = self._in_view(self._frame.iloc[:, [self._positions[name] for name in names]])
        return frame.set_axis(names, axis=1).reset_index(drop=True)

    def with_columns(self, columns: pd.DataFrame) -> pd.DataFrame:
        """A copy of the user's table, with these columns replaced or added."""
        names = [*self.names, *(name for name in columns if name not in self)]
        position = {name: k for k, name in enumerate(names)}
        kept = self._frame.set_axis(range(len(self.names)), axis=1)
        new = columns.set_axis(kept.index).rename(columns=position)
        both = pd.concat([kept.drop(columns=new.columns, errors="ignore"), new], axis=1)
        return both.sort_index(axis=1).set_axis(names, axis=1)

    def frame(self) -> pd.DataFrame:
        """The rows in view, with what reading learnt of them."""
        frame = self.origin.attached_to(self._in_view(self._frame).reset_index(drop=True))
        return with_sources(frame, self.sources.take(self.rows))

    def changed(self, columns: pd.DataFrame) -> Table:
        frame = with_sources(self.origin.attached_to(self.with_columns(columns)), self.sources)
        table = Table(frame).view(self.rows, self.id_column)
        table.ignored = self.ignored
        return table

    def everyone(self) -> Table:
        return self.view(np.arange(len(self._frame)), self.id_column)

    def naming(self, positions: Array) -> str:
        first = positions[:6]
        ids = cells.identifiers(self[self.id_column].iloc[first]) if self.id_column else None
        return listing(cells.row_names(self.rows[first], ids), total=len(positions))


@dataclass(frozen=True)
class NumberColumns:
    """A source of blocks of a table's values, so that no job needs a copy of them all."""

    frame: pd.DataFrame
    rows: Array
    positions: Array
    converted: Mapping[int, Array]
    """The columns that were not plain numbers."""

    def read(self, rows: Array, columns: Array) -> Array:
        if len(self.rows) * len(self.positions) > KEPT_CELLS:
            return self._read(rows, columns)
        if not (len(columns) and np.all(np.diff(columns) == 1)):
            return self._whole[np.ix_(rows, columns)]
        some = self._whole[:, columns[0] : columns[-1] + 1]
        # `take` first copies all rows in order, which spares the cache if many are wanted.
        return some.take(rows, axis=0) if len(rows) > len(self.rows) // 2 else some[rows]

    @cached_property
    def _whole(self) -> Array:
        return self._read(np.arange(len(self.rows)), np.arange(len(self.positions)))

    def _read(self, rows: Array, columns: Array) -> Array:
        plain = np.array([k not in self.converted for k in columns.tolist()], dtype=bool)
        values = self.frame.take(self.positions[columns[plain]], axis=1).to_numpy(dtype=float)
        wanted = self.rows[rows]
        if not np.array_equal(wanted, np.arange(len(values))):
            values = values.T.take(wanted, axis=1).T
        block = np.array(values, order="C")
        if not plain.all():
            block, numbers = np.empty((len(rows), len(columns))), block
            block[:, plain] = numbers
            block[:, ~plain] = np.column_stack([self.converted[k][rows] for k in columns[~plain]])
        return cells.without_codes(block)
