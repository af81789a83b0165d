"""What a worker runs: it warms up while the user is choosing, and then waits for work."""

import gc
import io
import os
import sys

import centile
from centile.published.downloads import CACHE
from centile.web.pool import work_for_the_app


def warm() -> None:
    """A first report, chart or fit spends most of its time on imports."""
    if folder := os.environ.get(CACHE):  # The work is done in other folders.
        os.environ[CACHE] = os.path.abspath(os.path.expanduser(folder))  # noqa: PTH100, PTH111
    os.chdir(sys.argv[1])
    gc.set_threshold(200_000)
    model = centile.load("open")
    centile.report(model, model.sample(1), output=io.BytesIO(), measures=model.measures[:2])
    model.plot(model.measures[0])
    _ = centile.check, centile.fit
    gc.freeze()


if __name__ == "__main__":
    work_for_the_app(sys.argv[1], warm)
