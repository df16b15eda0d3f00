"""The folder of records. A record's name holds its time, and nothing with another name is ever touched."""

import os
from datetime import UTC, datetime
from pathlib import Path

from parsers.patterns import regex

OWN_FOLDER = ".kube-inquest"  # For the recorder's state, and for what it has not finished writing.
_RECORD = regex(r"record-(\d{8}T\d{6}Z)-[0-9a-f]{8}\.tar\.gz")


def new_name() -> str:
    return f"record-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.urandom(4).hex()}.tar.gz"


def records_in(folder: str) -> list[tuple[datetime, Path]]:
    """Return each record with its time, the oldest first."""
    names = filter(None, map(_RECORD.fullmatch, sorted(os.listdir(folder))))
    return [(datetime.fromisoformat(found[1]), Path(folder, found[0])) for found in names]
