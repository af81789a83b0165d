"""The ways to get a model, and to harmonise a table."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Annotated

from centile.options.base import Form, Options
from centile.options.kinds import (
    Adjustments,
    Folder,
    ImageColumn,
    MeasureNames,
    ModelOutput,
    Names,
    OptionalData,
    Output,
    OwnWords,
    PathLike,
    Ranges,
    SexCodes,
    TableOutput,
)
from centile.options.reading import AgeAndSex, Healthy, Weighting
from centile.options.running import Run


class Preparing(Options):
    title = "Preparing the values"
    outliers: Annotated[
        float | None,
        "Leave out values that lie more than this many interquartile ranges beyond the quartiles, "
        "such as 1.5.",
    ] = None
    outliers_by: Annotated[
        str | None, "Look for outliers separately in each group of this column, such as site."
    ] = None
    head_size: Annotated[
        str | None,
        "Correct the values for head size before the fit. Choose residual, residual-within-site "
        "or proportion.",
    ] = None
    icv: Annotated[
        str | None,
        "Name the column of head sizes (intracranial volumes), if its header is unusual.",
    ] = None
    smooth: Annotated[
        Names,
        "Let these columns have curved effects when combat-gam takes out the differences between "
        "sites. By default, only age has one.",
    ] = None
    penalty: Annotated[
        Mapping[str, float] | float | None,
        Form.NUMBER,
        "Set how smooth the curves of combat-gam are (its alpha). By default, generalised "
        "cross-validation chooses.",
    ] = None


class Modelling(Preparing):
    """What all the models of a comparison share."""

    title = "The model"
    measures: MeasureNames = None
    covariates: Adjustments = None
    bounds: Annotated[
        Ranges | None,
        Form.REPEATED,
        "Give the lowest and highest values that a measure can take, as in MMSE=0:30. Either end "
        "may be left out.",
    ] = None
    family: Annotated[
        str | None,
        "Choose the kind of distribution that the values follow: normal, shash, shasho, shasho2, "
        "bccg, bct, bcpe, gg or beta. The method is then gamlss, unless you name another.",
    ] = None
    mu: Annotated[
        str | None,
        "Give a formula for the centre of the distribution, as in 'sex + s(age) + random(site)'. "
        "The method is then gamlss, unless you name another.",
    ] = None
    sigma: Annotated[
        str | None, "Give a formula for the spread of the distribution, as in 's(age)'."
    ] = None
    nu: Annotated[
        str | None,
        "Give a formula for the first shape parameter, which in most families sets the skew.",
    ] = None
    tau: Annotated[
        str | None,
        "Give a formula for the second shape parameter, which in most families sets how heavy the "
        "tails are.",
    ] = None
    basis: Annotated[
        str | None,
        "Choose whether the methods blr and wblr fit age with a curve ('spline', the default) or "
        "a straight line ('linear').",
    ] = None
    site_effect: Annotated[
        str | None,
        "Choose 'fixed' to estimate each site on its own, or 'random' to pull small sites towards "
        "the average.",
    ] = None
    window: Annotated[
        float | None,
        "Set the width of the window of ages in a sliding-window method. It is in years, or in "
        "percent of the people for window-share.",
    ] = None
    by: Annotated[str | None, "Fit a separate model to each group of this column, such as sex."] = (
        None
    )
    harmonize: Annotated[
        str | None,
        "Take out the differences between sites before the fit. Choose combat, or combat-gam to "
        "allow for a curved effect of age.",
    ] = None
    harmonize_by: Annotated[
        str | None,
        "Take out the differences between sites separately in each group of this column, such as "
        "sex.",
    ] = None
    laterality: Annotated[
        bool,
        "Also model the asymmetry of each pair of left and right regions. It is (L - R) / (L + "
        "R), and is called LI(name).",
    ] = False
    bilateral: Annotated[
        bool, "Also model the total of each pair of left and right regions. It is called Sum(name)."
    ] = False


class ModelSpec(Modelling):
    """What is to be fitted."""

    title = Modelling.title
    method: Annotated[
        str | None,
        "Choose how the curves are fitted. The default, auto, suits most data. The others are "
        "ols, mfp, lms, gamlss, blr, wblr, gpr, hbr, window-fixed, window-share, window-gaussian, "
        "and presets such as shash-mu-sigma or dinga-4.",
    ] = None
    recipe: Annotated[
        str | None,
        "Follow all the steps of a published study. Choose centilebrain, thalamic-univariate or "
        "thalamic-multivariate.",
    ] = None


class CvScores(Healthy, Weighting, ModelSpec, Run):
    note: OwnWords = None


class Fit(CvScores):
    output: ModelOutput = None
    images: ImageColumn = None
    mask: Annotated[
        PathLike | None,
        Form.INPUT,
        "With images, fit only the voxels where this image is not zero.",
    ] = None
    maps: Annotated[
        Folder, "With images, write maps of each voxel's status, centre and spread to this folder."
    ] = None
    cv_scores: Annotated[
        Output,
        "Also write the healthy people's own scores to this file (with images, a folder). Each "
        "person is scored by a fit that left them out, so they can fairly be compared with "
        "patients.",
    ] = None
    left_out: Annotated[
        Output, "Also write a table of every value that the fit left out, and why, to this file."
    ] = None


class Import(AgeAndSex):
    output: ModelOutput = None
    name: Annotated[
        str | None,
        "Give the measure this name, which should be its column's name in your data. This is for "
        "importing a single file.",
    ] = None
    fs_version: Annotated[
        str | None,
        "Say which version of FreeSurfer made your data, such as FS53, if they have no fs_version "
        "column.",
    ] = None
    note: OwnWords = None


class Norms(Options):
    output: TableOutput = None


class Combine(Options):
    sex_codes: Annotated[
        SexCodes | None,
        Form.TEXT,
        "Say what the codes for sex mean in any model that does not record it, as in 0=F,1=M.",
    ] = None
    output: ModelOutput = None


class Harmonize(Healthy, Preparing, kw_only=False):
    apply: Annotated[
        OptionalData,
        "Learn the sites' differences from the data, but take them out of this other table.",
    ] = None
    _: KW_ONLY
    output: TableOutput = None
    method: Annotated[str, "Choose combat, or combat-gam to allow for a curved effect of age."] = (
        "combat"
    )
    by: Annotated[
        str | None, "Harmonise each group of this column separately, such as each sex."
    ] = None
    measures: MeasureNames = None
    covariates: Annotated[
        Names, "Keep the effects of these columns in the values, as those of age and sex are kept."
    ] = None
