"""The app: pages in a browser, over the public functions. It holds no statistics."""

from importlib.util import find_spec

from centile.api.signatures import function
from centile.errors import InputError
from centile.options import App
lazy from centile.web.server import serve


@function(App)
def app(options: App) -> None:
    """Score people, build norms and explore charts in a browser, on this machine alone.

    It prints its address, and runs until it is stopped. People's data are then deleted.
    It needs the extra `app`.

    Returns:
        Nothing, once the app has stopped.

    Example:
        >>> centile.app(port=8000, browser=False)  # doctest: +SKIP
        http://127.0.0.1:8000/?token=...
    """
    if not (find_spec("flask") and find_spec("cheroot")):
        raise InputError('The app needs two more packages. Add them: pip install "centile[app]"')
    serve(options.port, options.browser)
