from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    NOTHING,
    Data,
    Measures,
    Output,
    Preparing,
    Reading,
    keep_apart,
    split,
)
from centile.notes import log


def harmonize(
    data: Data,
    /,
    *,
    output: Output,
    apply: list[Path] | None = None,
    method: str = "combat",
    by: str | None = None,
    measures: Measures = None,
    covariates: list[str] | None = None,
    where: list[str] | None = None,
    preparing: Preparing = NOTHING,
    reading: Reading = AS_USUAL,
) -> None:
    """Take site effects out of a table with ComBat.

    Args:
        output: The harmonised table to write.
        apply: Another table to harmonise, with what is learnt on DATA.
        method: combat, or combat-gam for a smooth effect of age.
        by: A factor, such as sex, whose levels are harmonised apart.
        covariates: Columns whose effects stay in the data, as those of age and sex do.
        where: Learn only on the rows with COLUMN=VALUE.
    """
    keep_apart([output], [*data, *(apply or [])])
    table = centile.harmonize(
        reading.table(data),
        reading.table(apply) if apply else None,
        method=method,
        by=by,
        measures=split(measures),
        covariates=split(covariates),
        where=where,
        **preparing.options(),
        **reading.roles(),
    )
    centile.write(table, output)
    log.info(f"Wrote {output}")
