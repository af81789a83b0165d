from pathlib import Path

import centile
from centile.cli.options import AS_USUAL, Cores, Data, Measures, Output, Reading, keep_apart, split
from centile.errors import InputError
from centile.notes import log


def fit(
    data: Data,
    /,
    *,
    output: Output,
    measures: Measures = None,
    covariates: list[str] | None = None,
    where: list[str] | None = None,
    method: str | None = None,
    family: str | None = None,
    mu: str | None = None,
    sigma: str | None = None,
    nu: str | None = None,
    tau: str | None = None,
    left_out: Path | None = None,
    workers: Cores = None,
    reading: Reading = AS_USUAL,
) -> None:
    """Fit centile curves to a table of healthy people.

    Args:
        output: The model file to write.
        covariates: Columns to adjust for, beyond age, sex and site.
        where: Keep only the rows with COLUMN=VALUE. Use VALUE,VALUE for several, or * for all.
        method: auto (the default) or gamlss.
        family: normal, shash, shasho, shasho2, bccg, bct, bcpe or gg. Implies gamlss.
        mu: The formula for the location, such as "sex + s(age) + random(site)". Implies gamlss.
        sigma: The formula for the spread.
        nu: The formula for the first shape parameter.
        tau: The formula for the second shape parameter.
        left_out: A table to write, with every cell that the fit left out.
    """
    keep_apart([output, left_out], data)
    model = centile.fit(
        reading.table(data),
        measures=split(measures),
        covariates=split(covariates),
        where=where,
        method=method,
        family=family,
        mu=mu,
        sigma=sigma,
        nu=nu,
        tau=tau,
        workers=workers,
        progress=True,
        **reading.roles(),
    )
    fitted = int((model.contents.fitted.fits.status == "ok").sum())
    if not fitted:
        raise InputError("No measure could be fitted, for the reasons above.")
    model.save(output)
    if left_out:
        centile.write(model.left_out, left_out)
    elif len(model.left_out) > 6:
        log.info("To list all that was left out, add --left-out FILE.")
    log.info(
        f"Wrote {output}: {fitted:,} of {len(model.measures):,} measures fitted, "
        f"on {model.contents.people:,} people."
    )
