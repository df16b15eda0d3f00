"""Save each sign as it is seen, and then have `why` fetch the rest, at a bounded rate.

`why` runs as a process of its own, so the memory of an analysis goes back to the system when it ends.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, Queue
from typing import NamedTuple

import msgspec
from msgspec import Struct

from forensics.atomic_write import written_whole
from forensics.collect import strip
from forensics.collect.bundle import Bundle, write_archive
from forensics.collect.gaps import Gap
from forensics.collect.kubectl import EVENTS, PODS, Kubectl, Listing
from forensics.collect.plan import MOST_NODES, MOST_TARGETS
from forensics.collect.recording import webhook
from forensics.collect.recording.folder import OWN_FOLDER, new_name, records_in
from forensics.collect.recording.signs import Alarm, signs_in
from forensics.collect.recording.watch import Interruption, Lapse, Listed, Report, Update, Watcher, uid_of
from forensics.collect.running import RefusedError, reason_in
from parsers.kubectl.tree import Tree
from reports import document
from reports.problems import Problem
from reports.spelling import count

SETTLE_S = 5  # A status and its events arrive a moment apart.
BETWEEN_RECORDS_S = 20
BETWEEN_FETCHES_S = 20
FIRST_WAIT_S, LONGEST_WAIT_S = 120, 3600  # Between two fetches for one subject. It doubles while signs go on.
RETRY_S = 30
_FETCH_S = 600
_OLDEST_S = 24 * 3600  # No node is asked about an older sign.
_BEFORE_S = 300
_MOST_HELD = 2000  # Objects that wait to be written. With more, the watch waits for the disk.
_MOST_UNSENT = 50
_TARGETS_OF_A_SUBJECT = 2


class RecorderOptions(NamedTuple):
    folder: str
    namespace: str | None
    keep_s: float
    notify: str | None
    describe: Callable[[document.Report, Problem], str]


class FetchSubject(Struct):
    """A node's evictions, or one workload's kills on it."""

    targets: list[dict[str, str]] = []  # Those that await a fetch.
    since_s: float = 0
    due_s: float = 0
    wait_s: float = 0


class State(Struct):
    """What a restart needs. It is saved only after the records that it counts on."""

    scope: str = ""
    saved_s: float = 0
    versions: dict[str, str] = {}
    seen: dict[str, dict[str, list[str]]] = {}  # By kind and UID, the keys of the signs that are recorded.
    subjects: dict[str, FetchSubject] = {}
    notified: dict[str, float] = {}  # By the id of a problem, or of its first finding.
    unsent: list[str] = []


class CannotRecordError(Exception):
    pass


def _utc(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Recorder:
    def __init__(self, kubectl: Kubectl, settings: RecorderOptions, say: Callable[[str], None]) -> None:
        self._kubectl, self._settings, self._say = kubectl, settings, say
        self._own = Path(settings.folder, OWN_FOLDER)
        self._reports: Queue[Report] = Queue(_MOST_HELD // 10)
        self._state = State()
        self._held: list[Tree] = []
        self._gaps: list[Gap] = []
        self._heard_s: dict[str, float] = {}
        self._write_at_s = self._fetch_at_s = self._post_at_s = self._written_s = 0.0
        self._helpers = ThreadPoolExecutor(2)
        self._fetching: tuple[dict[str, FetchSubject], Future[bytes]] | None = None
        self._posting: Future[str | None] | None = None
        self._why: subprocess.Popen[bytes] | None = None
        self._stirred: set[str] = set()  # The subjects with a sign since the last fetch began.
        self._complaints: dict[str, str] = {}

    def _complain(self, about: str, text: str) -> None:
        if self._complaints.get(about) != text:
            self._complaints[about] = text
            self._say(text)

    def _open(self, stack: ExitStack) -> None:
        os.makedirs(self._settings.folder, 0o700, exist_ok=True)
        self._own.mkdir(0o700, exist_ok=True)
        try:
            fcntl.flock(stack.enter_context((self._own / "lock").open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotRecordError(f"Another `record` writes to {self._settings.folder}.") from None
        for left in (path for path in self._own.iterdir() if path.name not in ("lock", "state.json")):
            shutil.rmtree(left) if left.is_dir() else left.unlink()
        scope = f"{self._kubectl.config.cluster or ''} {self._settings.namespace or ''}"
        with suppress(FileNotFoundError, ValueError):
            self._state = msgspec.json.decode((self._own / "state.json").read_bytes(), type=State)
        if self._state.scope != scope:
            self._state = State(scope, notified=self._state.notified, unsent=self._state.unsent)

    def _await_fetch(self, sign: Alarm, now_s: float) -> None:
        if (time_s := min(sign.time_s or now_s, now_s)) < now_s - _OLDEST_S:
            return
        subject = self._state.subjects.setdefault(sign.subject, FetchSubject())
        self._stirred.add(sign.subject)
        subject.since_s = min(subject.since_s, time_s) if subject.targets else time_s
        if sign.labels not in subject.targets:
            subject.targets = [*subject.targets, sign.labels][-_TARGETS_OF_A_SUBJECT:]

    def _note(self, update: Update, tree: Tree, now_s: float) -> None:
        seen, signs, uid = self._state.seen.setdefault(update.kind, {}), signs_in(tree), uid_of(tree)
        new = [sign for sign in signs if sign.key not in seen.get(uid, ())]
        seen.pop(uid, None)
        if signs and not update.is_deleted:
            seen[uid] = [sign.key for sign in signs]
        if new:
            self._held.append(strip.api_object(tree))
            self._write_soon(now_s)
        for sign in new:
            self._await_fetch(sign, now_s)

    def _write_soon(self, now_s: float) -> None:
        self._write_at_s = self._write_at_s or max(now_s + SETTLE_S, self._written_s + BETWEEN_RECORDS_S)

    def _take(self, report: Report, now_s: float) -> None:
        state, what = self._state, f"{report.kind.lower()}s"
        match report:
            case Update(kind, version, tree):
                self._note(report, tree or {}, now_s)
                state.versions |= {kind: version} if version else {}
            case Listed(kind, version, uids):
                state.seen[kind] = {uid: keys for uid, keys in state.seen.get(kind, {}).items() if uid in uids}
                state.versions[kind] = version
            case Lapse(kind):
                since = _utc(self._heard_s.get(kind) or state.saved_s)
                lost = (
                    f"the watch could not resume, so {what} that came and went from {since} to {_utc(now_s)}"
                    " are missing"
                )
                self._gaps.append(Gap(f"{what}.json", lost, ""))
                self._write_soon(now_s)
                state.versions.pop(kind, None)
            case Interruption(_, error):
                self._complain(what, f"The watch of {what} broke off, and will be tried again: {error}")
                return
        self._heard_s[report.kind] = now_s
        self._complaints.pop(what, None)

    def _publish(self, staged: Path) -> None:
        with staged.open("rb") as file:
            os.fsync(file.fileno())
        staged.rename(Path(self._settings.folder, name := new_name()))
        self._say(f"Wrote {name}.")

    def _write(self, now_s: float) -> None:
        """Write what is held, and then the state. After a failure nothing is dropped, and it is tried again."""
        try:
            for made, path in records_in(self._settings.folder):
                if made.timestamp() < now_s - self._settings.keep_s:
                    path.unlink()
            if self._held or self._gaps:
                with tempfile.TemporaryDirectory(dir=self._own) as folder:
                    bundle = Bundle(folder, datetime.fromtimestamp(now_s, UTC), self._kubectl.config.context)
                    bundle.add("watched.json", [strip.as_list(self._held)])
                    bundle.gaps = self._gaps
                    with written_whole(str(staged := Path(folder, "record")), 0o600) as file:
                        write_archive([bundle], file)
                    self._publish(staged)
                self._held, self._gaps, self._written_s = [], [], now_s
            state = self._state
            state.saved_s = now_s
            state.notified = {key: at_s for key, at_s in state.notified.items() if at_s > now_s - self._settings.keep_s}
            state.subjects = {
                key: it for key, it in state.subjects.items() if it.targets or it.due_s + it.wait_s > now_s
            }
            with written_whole(str(self._own / "state.json"), 0o600) as file:
                file.write(msgspec.json.encode(state))
            self._write_at_s = 0
            self._complaints.pop("disk", None)
        except OSError as error:
            self._complain("disk", f"{self._settings.folder} cannot be written ({error.strerror}); trying again.")
            self._write_at_s = now_s + SETTLE_S

    def _fetch(self, targets: list[dict[str, str]], since_s: float) -> bytes:
        """Return the JSON report."""
        staged = self._own / f"fetched-{os.urandom(4).hex()}"
        command = [sys.executable, "-m", "forensics", "why", "-", *self._kubectl.flags, f"--since={_utc(since_s)}"]
        command += f"--records={self._settings.folder}", f"--save={staged}", "--no-history", "--no-log-store", "-ojson"
        alerts = msgspec.json.encode([{"labels": labels} for labels in targets])
        self._why = why = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        with why:
            try:
                report, said = why.communicate(alerts, _FETCH_S)
            finally:
                why.terminate()
        if why.returncode:
            raise RefusedError(reason_in(said, "why", why.returncode))
        self._publish(staged)
        return report

    def _start_fetch(self, now_s: float) -> None:
        due = [(key, it) for key, it in self._state.subjects.items() if it.targets and it.due_s <= now_s]
        due.sort(key=lambda pair: pair[1].due_s)
        nodes = list(dict.fromkeys(key.partition(" ")[0] for key, _ in due))[:MOST_NODES]
        due = [pair for pair in due if pair[0].partition(" ")[0] in nodes][: MOST_TARGETS // _TARGETS_OF_A_SUBJECT]
        if due:
            taken = {key: FetchSubject(list(it.targets), it.since_s) for key, it in due}
            targets = [labels for it in taken.values() for labels in it.targets]
            since_s = min(it.since_s for it in taken.values()) - _BEFORE_S
            self._fetching = taken, self._helpers.submit(self._fetch, targets, since_s)
            for _, subject in due:  # They stay in the state until their record is there.
                subject.wait_s = min(max(2 * subject.wait_s, FIRST_WAIT_S), LONGEST_WAIT_S)
            self._stirred.clear()

    def _end_fetch(self, taken: dict[str, FetchSubject], done: Future[bytes], now_s: float) -> None:
        self._fetching, self._fetch_at_s = None, now_s + BETWEEN_FETCHES_S
        try:
            report = document.load_report(done.result())
        except (RefusedError, OSError, subprocess.TimeoutExpired) as error:
            self._complain("fetch", f"A fetch failed, and will be tried again: {error}")
            report = None
        for key, fetched in taken.items():
            subject = self._state.subjects[key]
            subject.due_s = now_s + (subject.wait_s if report else subject.wait_s / FIRST_WAIT_S * RETRY_S)
            if (report and key not in self._stirred) or fetched.since_s < now_s - _OLDEST_S:
                subject.targets = []
            elif report:
                subject.since_s = now_s - _FETCH_S
        if report and self._settings.notify:
            self._announce(report, now_s)
        self._write_at_s = self._write_at_s or now_s

    def _announce(self, report: document.Report, now_s: float) -> None:
        for problem in report.problems:
            # A problem's id changes when its culprit becomes known.
            if self._state.notified.keys().isdisjoint(marks := (problem.id, problem.findings[0])):
                self._state.unsent = [*self._state.unsent, self._settings.describe(report, problem)][-_MOST_UNSENT:]
            self._state.notified |= dict.fromkeys(marks, now_s)

    def _post(self, url: str, now_s: float) -> None:
        if self._posting and self._posting.done():
            if failure := self._posting.result():
                self._complain("webhook", f"The webhook failed ({failure}), and will be tried again.")
            else:
                del self._state.unsent[0]
                self._write_at_s = self._write_at_s or now_s
            self._posting, self._post_at_s = None, now_s + (RETRY_S if failure else 1)
        elif not self._posting and self._state.unsent and now_s >= self._post_at_s:
            self._posting = self._helpers.submit(webhook.post, url, self._state.unsent[0])

    def _step(self) -> None:
        if len(self._held) < _MOST_HELD:
            with suppress(Empty):
                self._take(self._reports.get(timeout=0.5), time.time())
        else:
            time.sleep(0.5)
        now_s = time.time()
        if now_s >= (self._write_at_s or self._state.saved_s + BETWEEN_RECORDS_S):
            self._write(now_s)
        if self._fetching and self._fetching[1].done():
            self._end_fetch(*self._fetching, now_s)
        # `why` reads the records, which may hold a pod's last copy, so what is held is written first.
        if not self._fetching and not self._held and now_s >= self._fetch_at_s:
            self._start_fetch(now_s)
        if self._settings.notify:
            self._post(self._settings.notify, now_s)

    def run(self) -> None:
        """Record until KeyboardInterrupt."""
        namespace = self._settings.namespace
        with ExitStack() as stack:
            self._open(stack)
            listings = Listing(PODS, namespace), Listing(EVENTS, namespace)
            if not self._state.versions:  # A first start says at once what is wrong. Later ones wait for the server.
                for listing in listings:
                    self._kubectl.get(listing._replace(limit=1).path()).close()
            for listing in listings:
                watch = Watcher(self._kubectl, listing, self._state.versions.get(listing.resource.kind), self._reports)
                watch.start()
                stack.callback(watch.stop)
            kept = count(len(records_in(self._settings.folder)), "record")
            self._say(f"Watching {f'namespace {namespace}' if namespace else 'the cluster'}. The folder has {kept}.")
            try:
                while True:
                    self._step()
            finally:
                self._write(time.time())
                if self._why:
                    self._why.terminate()
