"""How one submodel is to be fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from centile.data.selection import Column
from centile.data.ties import Seen
from centile.methods.base import Method
from centile.methods.preparation import Steps
from centile.options import ModelSpec


@dataclass(frozen=True)
class FitPlan:
    """Covariates are under their names in the model."""

    spec: ModelSpec
    name: str
    method: Method[Any] = field(repr=False)
    steps: Steps
    by: str | None
    columns: Mapping[str, Column]
    measures: tuple[str, ...] = ()
    each_person_once: bool = True
    guards: bool = True
    """Whether values that cannot be real are left out first."""
    ties: Mapping[str, Seen] = field(default_factory=dict)
    """For each measure, if the method takes intervals."""
    refused: tuple[str, ...] = ()
    """The measures that have too many ties for this method."""
    follows: Mapping[str, str] = field(default_factory=dict)
    """Where a table's measures were split by kind, the one before each."""

    @property
    def headers(self) -> list[str]:
        return [column.header for column in self.columns.values()]
