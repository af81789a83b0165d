"""Options that several commands share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from centile.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Measures = Annotated[
    list[str] | None,
    Parameter(help="A name or glob pattern, such as '*_thickness'. Repeat it, or use commas."),
]
Cores = Annotated[int | None, Parameter(help="The number of cores to use. By default, all.")]


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True)
class Reading:
    id: Annotated[str | None, Parameter(help="The ID column, if its header is unusual.")] = None
    age: Annotated[str | None, Parameter(help="The age column.")] = None
    sex: Annotated[str | None, Parameter(help="The sex column, or 'none'.")] = None
    site: Annotated[str | None, Parameter(help="The site column, or 'none'.")] = None
    sex_codes: Annotated[str | None, Parameter(help="What the codes mean, as in 1=M,2=F.")] = None
    decimal: Annotated[str | None, Parameter(help="The decimal mark, if it is unclear.")] = None

    def table(self, data: Path) -> "pd.DataFrame":
        from centile.data.reading import read

        return read(data, id=self.id, decimal=self.decimal)

    def roles(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "decimal"}


AS_USUAL = Reading()


def split(values: Sequence[str] | None) -> list[str] | None:
    return None if values is None else [part for value in values for part in value.split(",")]


def keep_apart(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse to write over an input, or to write two outputs to one place."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is in use by this command. Choose another name to write to.")
        taken.add(path.resolve())
