from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    Cores,
    Group,
    Measures,
    NewSites,
    NoGuards,
    Output,
    Reading,
    keep_apart,
    split,
)
from centile.errors import counted
from centile.notes import log


def report(
    model: Path,
    data: list[Path] | None = None,
    /,
    *,
    output: Output,
    person: list[str] | None = None,
    controls: list[Path] | None = None,
    group: Group = None,
    measures: Measures = None,
    threshold: float = 2.5,
    new_sites: NewSites = None,
    no_guards: NoGuards = False,
    workers: Cores = None,
    reading: Reading = AS_USUAL,
) -> None:
    """Write an HTML page about a model, a cohort or a person.

    Args:
        model: A model file.
        data: The people. Without them, the page is about the model.
        output: An .html file; or, for several people, a folder that gets ID.html for each.
        person: An ID, or * for everyone. Repeat it for more.
        controls: Healthy people's scores from --cv-scores, which give each an overall centile.
        threshold: The centile under which a value is low, mirrored for high.
    """
    keep_apart([output], [model, *(data or []), *(controls or [])])
    paths = centile.report(
        model,
        reading.table(data) if data else None,
        output=output,
        person=person,
        controls=controls,
        group=group,
        measures=split(measures),
        threshold=threshold,
        new_sites=new_sites,
        guards=not no_guards,
        workers=workers,
        progress=True,
        **reading.roles(),
    )
    log.info(f"Wrote {counted(len(paths), 'report')} to {output}")
