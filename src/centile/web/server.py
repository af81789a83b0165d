"""Start the app on this machine's loopback address, and leave nothing behind when it stops."""

import secrets
import signal
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cheroot.wsgi import Server
from flask import Flask

from centile.errors import InputError, counted, listing, number
from centile.notes import inform
from centile.web import uploads
from centile.web.access import LOOPBACK, protect
from centile.web.jobs import Desk
from centile.web.units import UNITS
from centile.web.views import pages
from centile.web.wording import plainly

# Closing the terminal's window sends SIGHUP, which Windows lacks.
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def application(desk: Desk, port: int, token: str) -> Flask:
    app = Flask(__name__)
    app.config.update(
        MAX_CONTENT_LENGTH=uploads.MAX_BYTES,
        MAX_FORM_PARTS=uploads.MAX_FILES,
        MAX_FORM_MEMORY_SIZE=2**24,
    )
    app.jinja_env.trim_blocks = True
    app.jinja_env.globals.update(counted=counted, listing=listing, number=number)
    app.jinja_env.globals.update(limits=uploads.LIMITS, wanted=uploads.WANTED.pattern)
    app.jinja_env.globals.update(conversions=UNITS)
    app.jinja_env.filters.update(plainly=plainly)
    app.jinja_env.tests.update(startingwith=str.startswith, containing=str.__contains__)
    app.extensions["desk"] = desk
    protect(app, port, token)
    app.register_blueprint(pages)
    return app


@contextmanager
def running(port: int = 0) -> Iterator[tuple[str, Flask]]:
    """The address, with its token, of an app that is served in the background."""
    if not 0 <= port < 2**16:
        raise InputError(f"A port is a number up to 65535, not {port}.")
    server = Server((LOOPBACK, port), None, numthreads=16, shutdown_timeout=1)
    try:
        server.prepare()
    except OSError:
        raise InputError(
            f"Port {port} is taken, or not allowed. Choose another, or none."
        ) from None
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="centile-app-"))
        stack.callback(server.stop)
        desk = stack.enter_context(closing(Desk(Path(folder))))
        port, token = int(server.bind_addr[1]), secrets.token_urlsafe(24)
        server.wsgi_app = app = application(desk, port, token)
        threading.Thread(target=server.serve, daemon=True).start()
        yield f"http://{LOOPBACK}:{port}/?token={token}", app


def serve(port: int, browser: bool) -> None:
    with ExitStack() as stack:
        stopped = threading.Event()
        if threading.current_thread() is threading.main_thread():
            # As a mere request, a second signal cannot cut the deleting short.
            for each in STOP_SIGNALS:
                stack.callback(signal.signal, each, signal.signal(each, lambda *_: stopped.set()))
        address, app = stack.enter_context(running(port))
        app.extensions["desk"].stopped = stopped
        print(address, flush=True)
        inform("app", "centile is running at that address. To stop it, press Ctrl-C.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while not stopped.is_set():  # To wait on it would hold a lock that the handlers need.
            time.sleep(0.1)
    inform("app", "centile has stopped, and has deleted its copies of your data.")
