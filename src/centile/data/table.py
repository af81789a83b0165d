"""A user's table, read without ever being changed."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data import cells
from centile.data.roles import Headers
from centile.errors import InputError, counted, listing
from centile.notes import log


class Table:
    def __init__(self, frame: pd.DataFrame) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"Expected a DataFrame or a file's path, not {type(frame).__name__}.")
        if any(name is not None and name not in frame for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        if frame.empty:
            raise InputError("The table has no rows.")
        self._frame = frame
        self.headers = Headers(str(name).strip() for name in frame.columns)
        self._positions = {name: index for index, name in enumerate(self.headers.names)}
        self._repeated = {name for name, n in Counter(self.headers.names).items() if n > 1}
        self.id_column: str | None = None

    def __len__(self) -> int:
        return len(self._frame)

    def _position(self, header: str) -> int:
        if header in self._repeated:
            raise InputError(f"More than one column is named '{header}'. Rename or remove one.")
        return self._positions[header]

    def __getitem__(self, header: str) -> pd.Series:
        return self._frame.iloc[:, self._position(header)]

    @cached_property
    def _plain_numbers(self) -> list[bool]:
        return [isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in self._frame.dtypes]

    def holds_numbers(self, header: str) -> bool:
        position = self._positions[header]
        return self._plain_numbers[position] or cells.holds_numbers(self._frame.iloc[:, position])

    def numbers(self, header: str) -> Array:
        """A fresh array. Cells that hold text are missing, and named."""
        column = self[header]
        if len(bad := cells.unreadable(column)):
            log.warning(
                f"'{header}' has {counted(len(bad), 'cell')} with text such as "
                f"'{column.iloc[bad[0]]}', taken as missing: {self.naming(bad)}."
            )
        return cells.numbers(column)

    def number_blocks(
        self, headers: Sequence[str], rows: Array | slice
    ) -> Callable[[slice], Array]:
        """Gives fresh (rows, columns) arrays of runs of `headers`, so none needs all at once."""
        positions = np.array([self._position(header) for header in headers], dtype=np.intp)
        plain = np.array(self._plain_numbers)[positions]
        converted = {k: self.numbers(headers[k]) for k in np.flatnonzero(~plain).tolist()}

        def block_of(block: slice) -> Array:
            own, direct = range(len(headers))[block], plain[block]
            values = self._frame.take(positions[block][direct], axis=1).to_numpy(dtype=float).T
            if not direct.all():
                columns = iter(values)
                values = np.stack([converted[k] if k in converted else next(columns) for k in own])
            return cells.without_codes(np.array(values[:, rows].T, order="C"))

        return block_of

    def ids(self, rows: Array | slice = slice(None)) -> pd.Index:
        """Row positions stand in when there is no ID column."""
        if self.id_column is None:
            return pd.Index(np.arange(len(self))[rows]).astype(str)
        return pd.Index(cells.identifiers(self[self.id_column].iloc[rows]))

    def row_names(self, rows: Iterable[int]) -> list[str]:
        positions = np.fromiter(rows, dtype=np.intp)
        ids = self.ids(positions) if self.id_column else [""] * len(positions)
        return [f"row {r}" + (f" ({i})" if i else "") for r, i in zip(positions, ids, strict=True)]

    def naming(self, rows: Array, most: int = 6) -> str:
        return listing(self.row_names(rows[:most]), most, total=len(rows))
