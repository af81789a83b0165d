from pathlib import Path

import centile
from centile.cli.options import (
    AS_USUAL,
    NOTHING,
    Cores,
    Data,
    Measures,
    Output,
    Preparing,
    Reading,
    keep_apart,
    split,
)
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
    basis: str | None = None,
    site_effect: str | None = None,
    window: float | None = None,
    by: str | None = None,
    harmonize: str | None = None,
    harmonize_by: str | None = None,
    recipe: str | None = None,
    left_out: Path | None = None,
    workers: Cores = None,
    preparing: Preparing = NOTHING,
    reading: Reading = AS_USUAL,
) -> None:
    """Fit centile curves to a table of healthy people.

    Args:
        output: The model file to write.
        covariates: Columns to adjust for, beyond age, sex and site.
        where: Keep only the rows with COLUMN=VALUE. Use VALUE,VALUE for several, or * for all.
        method: auto (the default), ols, mfp, lms, gamlss, blr, wblr, gpr, hbr, window-fixed,
            window-share, window-gaussian, or a preset such as shash-mu-sigma or dinga-4.
        family: normal, shash, shasho, shasho2, bccg, bct, bcpe or gg. Implies gamlss.
        mu: The formula for the location, such as "sex + s(age) + random(site)". Implies gamlss.
        sigma: The formula for the spread.
        nu: The formula for the first shape parameter.
        tau: The formula for the second shape parameter.
        basis: linear or spline, for blr and wblr.
        site_effect: fixed or random.
        window: The size of a sliding window, in years or in percent of the people.
        by: A factor, such as sex, whose levels each get a model of their own.
        harmonize: combat or combat-gam, to take out site effects before fitting.
        harmonize_by: A factor, such as sex, whose levels are harmonised apart.
        recipe: centilebrain, thalamic-univariate or thalamic-multivariate.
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
        basis=basis,
        site_effect=site_effect,
        window=window,
        by=by,
        harmonize=harmonize,
        harmonize_by=harmonize_by,
        recipe=recipe,
        workers=workers,
        progress=True,
        **preparing.options(),
        **reading.roles(),
    )
    fitted = sum(int(part.fitted.usable.sum()) for part in model.parts)
    if not fitted:
        raise InputError("No measure could be fitted, for the reasons above.")
    model.save(output)
    if left_out:
        centile.write(model.left_out, left_out)
    elif len(model.left_out) > 6:
        log.info("To list all that was left out, add --left-out FILE.")
    log.info(
        f"Wrote {output}: {fitted:,} of {len(model.measures):,} measures fitted, "
        f"on {model.people:,} people."
    )
