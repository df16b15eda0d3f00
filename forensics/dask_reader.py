"""Read files on an existing Dask cluster. Workers run the same `read_source`, and only records travel back."""

import io
import logging
import os
import stat
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple

from parsers.files.listing import STDIN, Input
from parsers.files.urls import FLEET_EXTRA
from parsers.read import read_source
from parsers.records.deferred import DeferredLog
from parsers.records.sources import FileError, Records

_CONNECT_S = 10
_WORKERS_S = 30
_POLL_S = 1

Fingerprint = tuple[int, int]


class Arrow(NamedTuple):
    tables: dict[str, bytes]
    deferred_logs: list[DeferredLog]  # Which of their lines matter depends on the other files.


class DaskError(Exception):
    """The cluster cannot be used, with the reason in one line."""


def _fingerprint(source: Input) -> Fingerprint | None:
    """Tell a file from another machine's file at the same path. URLs, pipes and devices have none."""
    with suppress(OSError):
        about = os.stat(os.path.join(source.folder, source.name))
        if source.name != STDIN and stat.S_ISREG(about.st_mode):
            return about.st_size, about.st_mtime_ns
    return None


def read_as_arrow(source: Input, fingerprint: Fingerprint | None, release: str) -> Arrow | None:
    """Run on a worker. Return None where it does not see the file that the caller sees."""
    from parsers.records.dataframes import data_frames

    if (own := version("kube-inquest")) != release:
        raise DaskError(f"A worker has kube-inquest {own}, and this is {release}. Install the same version on both.")
    if _fingerprint(source) != fingerprint:
        return None
    records = read_source(source)
    tables = ((name, table) for name, table in data_frames(records).items() if table.height)
    return Arrow(
        {name: table.write_ipc(None, compression="lz4").getvalue() for name, table in tables}, records.deferred_logs
    )


def _records(arrow: Arrow) -> Records:
    import polars as pl

    from parsers.records.dataframes import from_data_frames

    records = from_data_frames({name: pl.read_ipc(io.BytesIO(data)) for name, data in arrow.tables.items()})
    records.deferred_logs = arrow.deferred_logs
    return records


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask logs tracebacks for failures that are retried or reported here in one line."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise DaskError(f"--scheduler needs {FLEET_EXTRA}.") from None
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # noqa: BLE001 - a bad address, a bad certificate or another protocol's answer.
        raise DaskError(f"The scheduler at {address} cannot be reached: {_first_line(error)}") from None
    try:
        yield client
    finally:
        with suppress(Exception):  # A scheduler that does not answer must not hold up Ctrl-C.
            client.close(timeout=0.25)


def _wait(client: Any, future: Any, address: str) -> None:
    """Wait for as long as there is a worker. Dask alone would wait for ever for the next one."""
    staffed_at = time.monotonic()
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=_POLL_S)
        if future.done() or client.nthreads():
            staffed_at = time.monotonic()
        elif time.monotonic() - staffed_at > _WORKERS_S:
            raise DaskError(f"The scheduler at {address} has had no worker for {_WORKERS_S} s.")


@contextmanager
def _explaining(client: Any, address: str) -> Iterator[None]:
    try:
        yield
    except DaskError:
        raise
    except Exception as error:  # noqa: BLE001 - a worker's own error, or a lost scheduler.
        if client.status != "running" or isinstance(error, OSError):
            raise DaskError(f"The connection to the cluster at {address} was lost.") from None
        raise DaskError(
            f"The cluster at {address} failed ({_first_line(error).partition('. ')[0]})."
            " Do its scheduler and workers have this version of kube-inquest?"
        ) from None


def _result(client: Any, future: Any, source: Input, address: str) -> Records | None:
    import distributed

    with _explaining(client, address):
        try:
            _wait(client, future, address)
            arrow = future.result()
        except distributed.KilledWorker:
            problem = FileError(source.cited, "was not read: every worker that tried it died", skipped=True)
            return Records(problems=[problem])
    return None if arrow is None else _records(arrow)


def read_on_cluster(sources: list[Input], address: str) -> Iterator[Records]:
    """Yield each source's records in the order given. The scheduler gives a dead worker's files to another.

    What only this machine can see, such as stdin or a file outside shared storage, is read here.
    """
    located = {at: source._replace(folder=os.getcwd()) for at, source in enumerate(sources)}
    fingerprints = {at: _fingerprint(source) for at, source in located.items()}
    sent = [at for at, source in located.items() if fingerprints[at] or "://" in source.name]
    with _quietly(), _connected(address) as client:
        with _explaining(client, address):
            submitted = client.map(
                read_as_arrow,
                [located[at] for at in sent],
                [fingerprints[at] for at in sent],
                release=version("kube-inquest"),
                retries=2,
                pure=False,
            )
        futures = dict(zip(sent, submitted, strict=True))
        del submitted  # The cluster holds a result until its future is dropped.
        for at, source in enumerate(sources):
            records = _result(client, futures.pop(at), source, address) if at in futures else None
            yield read_source(source) if records is None else records
