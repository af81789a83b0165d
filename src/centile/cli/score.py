from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    Cores,
    Data,
    Measures,
    NewSites,
    NoGuards,
    Output,
    Reading,
    keep_apart,
    split,
)
from centile.errors import listing
from centile.notes import log


def score(
    model: Path,
    data: Data,
    /,
    *,
    output: Output,
    measures: Measures = None,
    threshold: float = 2.5,
    wide: bool = False,
    new_sites: NewSites = None,
    no_guards: NoGuards = False,
    workers: Cores = None,
    reading: Reading = AS_USUAL,
) -> None:
    """Give each person's z, centile and interval for each measure.

    Args:
        model: A file from `centile fit`.
        output: The table of scores to write.
        threshold: The centile for p_below. Its mirror image is used for p_above.
        wide: Write one row for each person, with a column of z for each measure.
    """
    keep_apart([output], [model, *data])
    scores = centile.load(model).score(
        reading.table(data),
        measures=split(measures),
        threshold=threshold,
        wide=wide,
        new_sites=new_sites,
        guards=not no_guards,
        workers=workers,
        progress=True,
        **reading.roles(),
    )
    centile.write(scores, output)
    counts = {"people": len(scores)} if wide else scores["status"].value_counts()
    log.info(f"Wrote {output}: {listing((f'{n:,} {name}' for name, n in counts.items()), 20)}.")
