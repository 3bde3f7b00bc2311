"""The option `--scheduler`: a Dask cluster as an executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import click

from pinncat.batch.process_pool import MAX_WORKERS
from pinncat.errors import InputError

CONNECT_TIMEOUT = 10  # seconds


@contextmanager
def connect_scheduler(address: str | None) -> Iterator[tuple[Executor | None, int | None]]:
    """Yield an executor on the cluster at `address`, and its present number of workers if any."""
    if address is None:
        yield None, None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. In the checkout, run: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. Check the "
            "address, such as tcp://node:8786, and that `dask scheduler` runs there."
        ) from None
    with client:
        if not (worker_count := len(client.nthreads())):
            click.echo(f"The scheduler at {address} has no workers yet. Waiting.", err=True)
        yield client.get_executor(pure=False), min(worker_count, MAX_WORKERS) or None
