from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import centile
from centile.cli.options import AS_USUAL, Data, Measures, Reading, keep_apart, split
from centile.notes import log


def check(
    data: Data,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    measures: Measures = None,
    where: list[str] | None = None,
    reading: Reading = AS_USUAL,
) -> None:
    """Say what the data hold, and what in them looks wrong.

    Args:
        output: A folder for the figures and the full tables.
        where: Keep only the rows with COLUMN=VALUE.
    """
    found = centile.check(
        reading.table(data), measures=split(measures), where=where, **reading.roles()
    )
    print(found)
    if output:
        keep_apart([output / name for name in found.tables()], data)
        found.save(output)
    log.info(f"Wrote {output}" if output else "For figures and the full tables, add -o FOLDER.")
