"""Read files on an existing Dask cluster. Workers run the same `read_source`, and only frames travel back."""

import io
import logging
import os
from collections.abc import Iterator

from parsers.frames import Frames, Problem
from parsers.remote import FLEET_EXTRA
from parsers.sources import STDIN, Input, read_source

_CONNECT_S = 10
_WORKERS_S = 30


class FleetError(Exception):
    """The cluster cannot be used, with the reason in one line."""


def read_as_arrow(source: Input) -> dict[str, bytes]:
    from parsers.columnar import data_frames

    tables = data_frames(read_source(source))
    return {name: table.write_ipc(None, compression="lz4").getvalue() for name, table in tables.items() if table.height}


def _frames(arrow: dict[str, bytes]) -> Frames:
    import polars as pl

    from parsers.columnar import from_data_frames

    return from_data_frames({name: pl.read_ipc(io.BytesIO(data)) for name, data in arrow.items()})


def read_on_cluster(sources: list[Input], address: str) -> Iterator[Frames]:
    """Yield each source's frames in the order given. The scheduler gives a dead worker's files to another."""
    try:
        import distributed
    except ImportError:
        raise FleetError(f"--scheduler needs {FLEET_EXTRA}.") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, RuntimeError) as error:
        raise FleetError(f"The scheduler at {address} cannot be reached: {str(error).splitlines()[0]}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKERS_S)
        except TimeoutError:
            raise FleetError(f"The scheduler at {address} has had no worker for {_WORKERS_S} s.") from None
        remote = [source for source in sources if source.name != STDIN]
        located = [source._replace(folder=os.getcwd()) for source in remote]
        futures = dict(zip(remote, client.map(read_as_arrow, located, retries=2, pure=False), strict=True))
        for source in sources:
            try:
                yield _frames(futures.pop(source).result()) if source in futures else read_source(source)
            except distributed.KilledWorker:
                yield Frames(
                    problems=[Problem(source.name, "was not read: every worker that tried it died", skipped=True)]
                )
            except Exception as error:  # noqa: BLE001 - a worker's own error, or a lost scheduler.
                reason = f"{type(error).__name__}: {error}".splitlines()[0]
                raise FleetError(
                    f"The cluster failed on {source.name} ({reason}). Do its workers have this version of kube-inquest?"
                ) from None
