"""List a resource and then follow its changes through kubectl, resuming after every break."""

import subprocess
import threading
import time
from collections.abc import Iterator
from queue import Queue
from typing import NamedTuple
from urllib.parse import urlencode

from forensics.collect.kubectl import Kubectl, Listing
from forensics.collect.recording.signs import signs_in
from forensics.collect.running import RefusedError, reason_in
from parsers.kubectl.tree import Tree, branch, text
from parsers.values.fields import decode_json

_PAGE_OBJECTS = 250  # Few, since a page is held whole.
_WATCH_S, _GRACE_S = 300, 30
_LONGEST_PAUSE_S = 15
_EXPIRED = 410


class Update(NamedTuple):
    kind: str
    version: str | None  # From which the watch can resume once this is recorded.
    tree: Tree | None = None
    is_deleted: bool = False


class Listed(NamedTuple):
    """A list has ended. These are all the objects in it that show a sign."""

    kind: str
    version: str
    uids: set[str]


class Lapse(NamedTuple):
    """The server no longer has the changes that were missed."""

    kind: str


class Interruption(NamedTuple):
    kind: str
    error: RefusedError


Report = Update | Listed | Lapse | Interruption


def uid_of(tree: Tree) -> str:
    return text(branch(tree, "metadata"), "uid") or ""


class Watcher(threading.Thread):
    def __init__(self, kubectl: Kubectl, listing: Listing, version: str | None, reports: Queue[Report]) -> None:
        super().__init__(daemon=True)
        self._kubectl, self._listing, self._version, self._reports = kubectl, listing, version, reports
        self._kind = listing.resource.kind
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False

    def _list(self) -> None:
        uids, version = set(), ""
        for items, listed_at in self._kubectl.pages(self._listing._replace(limit=_PAGE_OBJECTS)):
            version = listed_at
            for tree in filter(signs_in, items):
                uids.add(uid_of(tree))
                self._reports.put(Update(self._kind, None, tree))
        self._version = version
        self._reports.put(Listed(self._kind, version, uids))

    def _changes(self) -> Iterator[Tree]:
        """`kubectl get --watch` cannot resume, and exits 0 however its watch ends."""
        query = {
            "watch": 1,
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_S,
        }
        command = self._kubectl.command("get", "--raw", f"{self._listing.path().partition('?')[0]}?{urlencode(query)}")
        try:
            self._process = process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
        except OSError as error:
            raise RefusedError(f"kubectl: {error.strerror}") from None
        deadline = threading.Timer(_WATCH_S + _GRACE_S, process.kill)
        deadline.daemon = True
        deadline.start()
        with process:
            try:
                yield from (change for change in map(decode_json, process.stdout or ()) if isinstance(change, dict))
                said = process.stderr.read() if process.stderr else b""
                process.wait()
            finally:
                deadline.cancel()
                process.kill()
        if process.returncode > 0:
            raise RefusedError(reason_in(said, "kubectl", process.returncode))

    def _follow(self) -> None:
        for change in self._changes():
            tree = branch(change, "object")
            if change.get("type") == "ERROR":
                raise RefusedError("(Expired)" if tree.get("code") == _EXPIRED else text(tree, "message") or "")
            self._version = text(branch(tree, "metadata"), "resourceVersion") or self._version
            self._reports.put(Update(self._kind, self._version, tree, change.get("type") == "DELETED"))

    def run(self) -> None:
        pause_s = 1.0
        while not self._is_stopped:
            began = time.monotonic()
            try:
                if not self._version:
                    self._list()
                self._follow()
            except RefusedError as error:
                # A server that was restored from a backup has not reached the version.
                is_lost = any(sign in str(error) for sign in ("(Expired)", "(Gone)", "Too large resource version"))
                self._reports.put(Lapse(self._kind) if is_lost and self._version else Interruption(self._kind, error))
                self._version = None if is_lost else self._version
            pause_s = 1 if time.monotonic() - began > _LONGEST_PAUSE_S else min(2 * pause_s, _LONGEST_PAUSE_S)
            time.sleep(pause_s / 2)

    def stop(self) -> None:
        self._is_stopped = True
        if self._process:
            self._process.kill()
