from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    Data,
    Measures,
    NewSites,
    NoGuards,
    Output,
    Reading,
    Where,
    keep_apart,
    split,
    table_model,
)
from centile.errors import listing
from centile.notes import log


def change(
    model: Path,
    data: Data,
    /,
    *,
    output: Output,
    controls: list[Path] | None = None,
    where: Where = None,
    interval: float | None = None,
    measures: Measures = None,
    new_sites: NewSites = None,
    no_guards: NoGuards = False,
    reading: Reading = AS_USUAL,
) -> None:
    """Say how unusual each change between visits is, and what to expect at the next.

    Args:
        model: A model that knows these people's site.
        output: The table of change scores to write.
        controls: Healthy people with repeat scans; repeat it for more files. Or pick them from the
            data with --where.
        interval: The years to the next visit. By default, the controls' median gap.
    """
    keep_apart([output], [model, *data, *(controls or [])])
    scores = table_model(model).change(
        reading.table(data),
        controls=reading.table(controls) if controls else None,
        where=where,
        interval=interval,
        measures=split(measures),
        new_sites=new_sites,
        guards=not no_guards,
        **reading.roles(),
    )
    centile.write(scores, output)
    counts = scores["status"].value_counts()
    log.info(f"Wrote {output}: {listing((f'{n:,} {name}' for name, n in counts.items()), 20)}.")
