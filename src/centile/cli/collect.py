import centile
from centile.cli.options import Data, Files, Output, keep_apart
from centile.errors import counted
from centile.notes import log

AS_USUAL = Files()


def collect(data: Data, /, *, output: Output, files: Files = AS_USUAL) -> None:
    """Gather segmentation folders and tables into one table.

    Args:
        output: The table to write.
    """
    keep_apart([output], data)
    table = centile.collect(*data, **vars(files), progress=True)
    centile.write(table, output)
    log.info(f"Wrote {output}: {counted(len(table), 'row')}, {counted(table.shape[1], 'column')}.")
