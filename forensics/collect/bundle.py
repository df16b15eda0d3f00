"""The stripped files while they are gathered, and the archive that they become."""

import os
import tarfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import IO
from urllib.parse import quote

from forensics.collect import strip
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
    """Whatever is added has been through `strip`. Among several, each has a folder of its cluster's name."""

    def __init__(self, folder: str, since: datetime, cluster: str | None = None, *, is_alone: bool = True) -> None:
        self._folder, self.since, self.cluster = folder, since, cluster
        self._top = _TOP if is_alone else f"{quote(cluster or '', safe='')}/{_TOP}"
        Path(folder, self._top).mkdir(parents=True)
        self.names: set[str] = set()
        self.additions = 0
        self.gaps: list[Gap] = []
        self.gone_nodes: list[str] = []
        self.gone_pods: list[str] = []
        self.local_facts: dict[str, object] = {}  # What `collect --local` knows of its node.
        self.metrics = strip.Metrics()
        self._is_alone = is_alone
        self._read: dict[str, Records] = {}

    def _path(self, name: str) -> Path:
        return Path(self._folder, self._top, name)

    def add(self, name: str, content: Iterable[bytes]) -> bool:
        """Write a file, or write it again. Return whether it holds anything."""
        (path := self._path(name)).parent.mkdir(parents=True, exist_ok=True)
        self.additions += 1
        self._read.pop(name, None)
        with path.open("wb") as file:
            try:
                file.writelines(content)
            finally:  # What came before a failure is kept.
                (self.names.add if file.tell() else self.names.discard)(name)
        return name in self.names

    def missing(self, *, folded: bool = False) -> list[str]:
        return [f"{'' if self._is_alone else f'{self.cluster}: '}{line}" for line in worded(self.gaps, folded=folded)]

    def _members(self) -> list[str]:
        record = {
            "kube_inquest_bundle": COLLECTED_VERSION,
            "collected_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "since": self.since.isoformat(timespec="seconds"),
            **({"cluster": self.cluster} if self.cluster else {}),
            **self.local_facts,
            "gone": [*({"gone_node": it} for it in self.gone_nodes), *({"gone_pod": it} for it in self.gone_pods)],
            "not_collected": [{"missing": line} for line in self.missing()],
        }
        self._path(_RECORD).write_bytes(to_json(record))
        self._read.pop(_RECORD, None)
        return [_RECORD, *sorted(self.names)]

    def records(self) -> Records:
        """Read the files as `analyze` reads the archive."""
        records = Records()
        for name in self._members():
            if name not in self._read:
                size = self._path(name).stat().st_size
                self._read[name] = read_source(Input(f"{self._top}/{name}", size, folder=self._folder))
            records.extend(self._read[name])
        return records

    def add_to(self, archive: tarfile.TarFile) -> None:
        for name in self._members():
            with self._path(name).open("rb") as content:
                member = tarfile.TarInfo(f"{self._top}/{name}")
                status = os.fstat(content.fileno())
                member.size, member.mtime = status.st_size, int(status.st_mtime)
                archive.addfile(member, content)


def write_archive(bundles: Iterable[Bundle], file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as archive:
        for bundle in bundles:
            bundle.add_to(archive)
