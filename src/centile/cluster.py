"""Run work on Dask: "dask:N" is N local processes, "slurm:N" up to N Slurm jobs, and anything
with :// a scheduler's address. A `distributed.Client` is used as it is.
"""

import atexit
import logging
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

lazy import cloudpickle
lazy from dask_jobqueue import SLURMCluster
lazy from distributed import Client, LocalCluster

from centile.errors import InputError

_FORMS = "a number, dask:N, slurm:N, or a Dask scheduler's address such as tcp://host:8786"
_MISSING = "A cluster needs Dask. In your clone of centile, run: pip install '.[cluster]'"


def connect(cluster: Any) -> Any:
    if hasattr(cluster, "submit"):
        return cluster
    text = str(cluster)
    if "://" not in text and not re.fullmatch(r"(dask|slurm)(:[1-9]\d{0,4})?", text):
        raise InputError(f"workers must be {_FORMS}; not '{text}'.")
    try:
        if _started(text).status != "running":
            _started.cache_clear()
        return _started(text)
    except ImportError:
        raise InputError(_MISSING) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use the cluster {text}: {error}") from None


@cache
def _started(text: str) -> Any:
    """One client serves the whole process, since a cluster is slow to start."""
    kind, _, size = text.partition(":")
    if "://" in text:
        cluster: Any = text
    elif kind == "dask":
        cluster = LocalCluster(
            n_workers=int(size) if size else None,
            threads_per_worker=1,
            dashboard_address=None,
            silence_logs=logging.ERROR,
        )
    else:
        # The queue, cores and memory come from Dask's own jobqueue.yaml. Idle jobs are given back.
        cluster = SLURMCluster(scheduler_options={"dashboard_address": None})
        cluster.adapt(minimum_jobs=0, maximum_jobs=int(size or 1))
    if cluster is not text:
        atexit.register(cluster.close)
    client = Client(cluster, set_as_default=False)
    atexit.register(client.close)
    return client


def results_from(client: Any, work: Callable[[Any], Any], chunks: Sequence[Any]) -> Iterator[Any]:
    with warnings.catch_warnings():
        # The work is a task, not scattered data, so that it outlives any worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(_Job, cloudpickle.dumps((work, chunks)), pure=False)
    futures = client.map(_run, range(len(chunks)), job=shared, pure=False)
    try:
        for future in futures:
            yield future.result()
    finally:
        client.cancel([shared, *futures])


class _Job:
    """Travels between workers as the bytes that this process made, and is opened once on each."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.work, self.chunks = pickle.loads(payload)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Job, (self.payload,)


def _run(position: int, job: _Job) -> Any:
    return job.work(job.chunks[position])
