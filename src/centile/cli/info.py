from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import centile
from centile.cli.options import keep_apart


def info(
    model: Path, /, *, output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None
) -> None:
    """Say in plain words what a model is.

    Args:
        model: A file from `centile fit`.
        output: A table to write too, with a row that describes each measure's fit.
    """
    keep_apart([output], [model])
    loaded = centile.load(model)
    print(loaded.info())
    if output:
        centile.write(loaded.summary(), output)
