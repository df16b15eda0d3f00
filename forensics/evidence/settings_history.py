"""Which of a node's settings files, flags and start-up lines held at a moment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from posixpath import basename
from typing import NamedTuple

from forensics.evidence.moments import Moment, is_after, seconds_between
from forensics.evidence.settings import Settings, effective, meaning
from forensics.evidence.snapshots import Dated, nearest
from parsers.records.objects import Setting, Via
from parsers.wordings.kubelet_config import FLAGS_LOGGED, WHOLE

Snapshot = list[Setting]
When = Callable[[Setting], Moment | None]

_ONE_START_S = 5  # A kubelet logs all its flags within this long, and systemd waits longer to restart it.
_LOGGED_WINS: tuple[Via, ...] = ("template", "file", "drop-in", "configz", "flag", "start-up line")


def _is_logged(snapshot: Snapshot) -> bool:
    return bool(snapshot[0].observed or snapshot[0].inner)


def _is_whole(snapshot: Snapshot) -> bool:
    return snapshot[-1].key == WHOLE


def _snapshots(rows: Iterable[Setting], when: When) -> dict[object, list[Dated[Snapshot]]]:
    """Group rows by what they show: the main file, one drop-in, the flags, a start-up or configz."""
    found: dict[object, list[Dated[Snapshot]]] = defaultdict(list)
    latest: dict[object, Dated[Snapshot]] = {}
    for row in sorted(rows, key=lambda row: row.position):
        # The kubelet itself applies drop-ins in the order of their names.
        what, moment = (row.via, basename(row.origin.source) if row.via == "drop-in" else ""), when(row)
        snapshot = latest.get(key := (what, row.origin.source))
        if not snapshot or _is_whole(snapshot.row) or is_after(moment, snapshot.observed, _ONE_START_S):
            latest[key] = snapshot = Dated([], moment)
            found[what].append(snapshot)
        snapshot.row.append(row)
    return dict(sorted(found.items(), key=repr))


class Config(NamedTuple):
    """The rows of one whole configuration or one node group, with the drop-ins and flags that go with it."""

    source: str
    group: str | None
    rows: list[Setting]


def _whole_documents(rows: list[Setting]) -> list[Snapshot]:
    ungrouped = (row for row in rows if not row.group and row.via in ("file", "configz"))
    return [
        dated.row for kind in _snapshots(ungrouped, lambda _: None).values() for dated in kind if _is_whole(dated.row)
    ]


def _groups(rows: list[Setting], files: list[Snapshot]) -> Iterator[tuple[Config, Snapshot]]:
    """Yield each node group with the file that its flags override: the one that it is kept with, or the only one."""
    grouped: dict[tuple[str, str], list[Setting]] = defaultdict(list)
    for row in rows:
        if row.group:
            grouped[row.origin.source, row.group].append(row)
    for (source, group), own in grouped.items():
        beside = [file for file in files if file[0].origin.source == source] or files
        base = beside[0] if len(beside) == 1 and all(row.via == "flag" for row in own) else []
        yield Config(source, group, [*base, *own]), base


def rival_configs(rows: list[Setting]) -> list[Config]:
    """Return the configurations that cannot all be one kubelet's at one time, or none where they can."""
    documents = _whole_documents(rows)
    files = [document for document in documents if document[0].via == "file"]
    groups = list(_groups(rows, files))
    in_groups = {id(base) for _, base in groups}
    kept = [config for config, _ in groups]
    kept += [Config(file[0].origin.source, None, file) for file in files if id(file) not in in_groups]
    served = [
        Config(document[0].origin.source, None, document) for document in documents if document[0].via == "configz"
    ]
    if len(kept) < 2 and len(served) < 2:
        return []
    extras = [row for row in rows if not row.group and row.via in ("drop-in", "flag") and not _is_logged([row])]
    configs = [*(config if config.group else config._replace(rows=[*config.rows, *extras]) for config in kept), *served]
    return sorted(configs, key=lambda config: config.source)


def _agreed(versions: list[Settings], rows: list[Setting]) -> Settings:
    """Keep what comes out the same in every version, as the last one has it."""
    last = versions[-1]
    keys = {key for settings in versions for key in settings.values if key != WHOLE}
    unknown = {key for key in keys if len({meaning(key, settings.text(key)) for settings in versions}) > 1}
    unknown.update(*(settings.unknown for settings in versions))
    values = {key: value for key, value in last.values.items() if key not in unknown}
    if not all(settings.is_whole for settings in versions):
        values.pop(WHOLE, None)
    return Settings(values, [row for row in rows if row.key != FLAGS_LOGGED], last.minor, frozenset(unknown))


class _OneKubelet:
    def __init__(self, rows: Iterable[Setting], when: When, minor: int | None) -> None:
        self._of_kind, self._minor = _snapshots(rows, when), minor
        every = [dated for kind in self._of_kind.values() for dated in kind]
        self._starts = [dated.observed for dated in every if _is_logged(dated.row)]
        self._served = {id(dated.row): dated.observed for dated in every if dated.row[0].via == "configz"}
        self._known: dict[object, Settings] = {}

    def _candidates(self, snapshots: list[Dated[Snapshot]], moment: Moment | None) -> list[Snapshot]:
        if moment and any(_is_logged(snapshot.row) and is_after(moment, snapshot.observed) for snapshot in snapshots):
            # What a kubelet logs as it starts holds until its next start.
            snapshots = [
                snapshot
                for snapshot in snapshots
                if not (_is_logged(snapshot.row) and is_after(snapshot.observed, moment))
            ]
        return nearest(snapshots, moment)

    def _trusted(self, moment: Moment | None, served: list[Moment | None]) -> tuple[bool, bool]:
        """Return whether the logged start may be the one that held, and whether the one that configz shows may."""
        earlier = [start for start in self._starts if moment is None or is_after(moment, start)]
        if not served or not earlier:
            return False, True
        if any(all(is_after(start, moment) for moment in served) for start in earlier):
            return True, False  # configz was saved before that start.
        if moment is None:
            return any(seconds_between(moment, start) is None for moment in served for start in earlier), True
        return True, not any(is_after(start, moment) for start in self._starts)

    def at(self, moment: Moment | None) -> Settings:
        kinds = [self._candidates(snapshots, moment) for snapshots in self._of_kind.values()]
        chosen = [id(snapshot) for kind in kinds for snapshot in kind]
        trusted = self._trusted(moment, [self._served[identity] for identity in chosen if identity in self._served])
        if (key := (trusted, *chosen)) not in self._known:
            rows = [row for kind in kinds for snapshot in kind for row in snapshot]
            self._known[key] = _agreed(list(self._versions(kinds, *trusted)), rows)
        return self._known[key]

    def _versions(self, kinds: list[list[Snapshot]], as_logged: bool, as_served: bool) -> Iterator[Settings]:
        """Let each candidate win in turn."""
        for turn in range(max(map(len, kinds), default=1)):
            rows: list[Setting] = []
            for kind in kinds:
                winner = kind[turn % len(kind)]
                rows += (
                    row for snapshot in kind if snapshot is not winner and not _is_whole(snapshot) for row in snapshot
                )
                rows += winner
            if as_logged:
                yield effective(
                    (row for row in rows if row.via != "flag" or _is_logged([row])), self._minor, _LOGGED_WINS
                )
            if as_served:
                yield effective(rows, self._minor)


class SettingsHistory:
    def __init__(self, rows: Iterable[Setting], when: When, minor: int | None) -> None:
        rows = list(rows)
        # Any one of several node groups may be this node's.
        configs = rival_configs(rows) if any(row.group for row in rows) else []
        running = [row for row in rows if row.via in ("start-up line", "configz") or _is_logged([row])]
        choices = [[*config.rows, *running] for config in configs if config.rows[0].via != "configz"] or [rows]
        self._choices = [_OneKubelet(choice, when, minor) for choice in choices]

    def at(self, moment: Moment | None) -> Settings:
        """Return the settings at a moment, or without one now. A key in conflict is unknown."""
        versions = [kubelet.at(moment) for kubelet in self._choices]
        if len(versions) == 1:
            return versions[0]
        return _agreed(versions, list({id(row): row for settings in versions for row in settings.rows}.values()))
