"""The stripped files while they are gathered, and the archive that they become."""

import os
import tarfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from forensics.collect.gaps import Gap, worded
from parsers.files.bundles import COLLECTED_VERSION
from parsers.files.listing import Input
from parsers.read import read_source
from parsers.records.sources import Records
from reports.document import to_json

_TOP = "evidence"
_RECORD = "collection.json"


class NothingCollectedError(Exception):
    """Not one item could be collected."""


class Bundle:
    """Whatever is added has been through `strip`."""

    def __init__(self, folder: str, since: datetime) -> None:
        self._folder, self.since = folder, since
        Path(folder, _TOP).mkdir()
        self.names: set[str] = set()
        self.additions = 0
        self.gaps: list[Gap] = []
        self.local_facts: dict[str, object] = {}  # What `collect --local` knows of its node.

    def _path(self, name: str) -> Path:
        return Path(self._folder, _TOP, name)

    def add(self, name: str, content: Iterable[bytes]) -> bool:
        """Write a file, or write it again. Return whether it holds anything."""
        (path := self._path(name)).parent.mkdir(parents=True, exist_ok=True)
        self.additions += 1
        with path.open("wb") as file:
            try:
                file.writelines(content)
            finally:  # What came before a failure is kept.
                (self.names.add if file.tell() else self.names.discard)(name)
        return name in self.names

    def _members(self) -> list[str]:
        record = {
            "kube_inquest_bundle": COLLECTED_VERSION,
            "collected_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "since": self.since.isoformat(timespec="seconds"),
            **self.local_facts,
            "not_collected": [{"missing": line} for line in worded(self.gaps)],
        }
        self._path(_RECORD).write_bytes(to_json(record))
        return [_RECORD, *sorted(self.names)]

    def records(self) -> Records:
        """Read the files as `analyze` reads the archive."""
        records = Records()
        for name in self._members():
            records.extend(read_source(Input(f"{_TOP}/{name}", self._path(name).stat().st_size, folder=self._folder)))
        return records

    def write(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as archive:
            for name in self._members():
                with self._path(name).open("rb") as content:
                    member = tarfile.TarInfo(f"{_TOP}/{name}")
                    status = os.fstat(content.fileno())
                    member.size, member.mtime = status.st_size, int(status.st_mtime)
                    archive.addfile(member, content)
