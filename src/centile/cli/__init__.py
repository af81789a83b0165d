"""The command line. Commands import the library only when they run, so help is quick."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Group, Parameter

from centile.cli.commands import COMMANDS, Job
from centile.cli.derive import derived
from centile.errors import InputError
from centile.notes import log
from centile.version import __version__

INPUT_FAULT = 2


def application(commands: Iterable[str] = COMMANDS) -> App:
    app = App(
        name="centile",
        help="Normative models of brain measures: how unusual is this value, and how sure are we?"
        "\n\nFor a command's options and an example, type: centile COMMAND --help",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    groups = {job: Group(job.value, sort_key=order) for order, job in enumerate(Job)}
    app["--help"].group = app["--version"].group = Group("About centile", sort_key=len(Job))
    for order, name in enumerate(commands):
        kind, run, job, example = COMMANDS[name]
        text = f"{run.__doc__}\n\nFor example:\n\n  {example}"
        app.command(derived(kind, run), name, help=text, group=groups[job], sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Deriving a command takes time, so the others are left out once one is named.
    app = application(COMMANDS.keys() & arguments[:1] or COMMANDS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not stop a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, level = logging.StreamHandler(sys.stderr), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        print(f"centile: {error}", file=sys.stderr)
        return INPUT_FAULT
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As when the output goes to `head`, which has had enough.
        return 141
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0


def run() -> int:
    """As a process of its own, in which collecting the libraries' objects only costs time."""
    # A scheduler's request to stop then clears temporary files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(600_000)  # Importing the libraries, Numba too, makes half as many objects.
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # First, so that the libraries' own handlers run before it.
    statuses.append(main())
    return statuses[0]


def _leave(statuses: list[int]) -> None:
    """Taking every module apart would add a twentieth to a short command."""
    if statuses:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])
