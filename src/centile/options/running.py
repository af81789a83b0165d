"""How work is run and shown, and the commands that only start something."""

import os
from typing import Annotated

from centile.errors import InputError, one_of
from centile.notes import Progress
from centile.options.base import Form, Options
from centile.options.kinds import FIGURE_FORMATS, PathLike, Seed, WorkersLike


class Watched(Options):
    progress: Annotated[
        Progress,
        "Give True to show a progress bar, or a function to call with (label, done, total).",
    ] = False


class Run(Watched):
    workers: Annotated[
        WorkersLike,
        Form.TEXT,
        "Use this many processor cores. By default, all are used. For a cluster, give dask:N or "
        "slurm:N for N workers, or the address of a Dask scheduler.",
    ] = None


class Drawn(Options):
    figures: Annotated[
        str | None, "Also write each figure as a file of its own, in this format: svg, pdf or png."
    ] = None

    def _check(self) -> None:
        if self.figures is not None:
            one_of("format of figures", self.figures, FIGURE_FORMATS)
            if not isinstance(vars(self)["output"], str | os.PathLike):
                raise InputError("--figures needs a path as the output, to write them beside.")


class App(Options):
    port: Annotated[int, "Listen on this port of your own machine. With 0, take any free one."] = 0
    browser: Annotated[bool, "Open the app in a web browser."] = True


class Demo(Drawn, kw_only=False):
    output: Annotated[PathLike, Form.OUTPUT, "Write the demo's files to this folder."] = (
        "centile-demo"
    )
    seed: Seed = 0
