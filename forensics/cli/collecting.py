"""From `collect`'s options to an archive, and what `why` shares with it."""

import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from forensics.atomic_write import written_whole
from forensics.cli import metrics
from forensics.cli.options import Failure, say, utc_time
from forensics.cli.writing import writing
from forensics.collect import dry_run, local
from forensics.collect.bundle import Bundle, NothingCollectedError, write_archive
from forensics.collect.fetch import Fetch, Sources
from forensics.collect.gaps import Gap
from forensics.collect.http import Named
from forensics.collect.kubectl import Kubectl
from forensics.collect.plan import Plan
from forensics.collect.running import RefusedError, Runner
from parsers.records.sources import Records
from reports.spelling import count, listed

KEEPS_NAMES = "It keeps real names; `kube-inquest ticket` makes one to share."
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_CLUSTERS_AT_ONCE = 4


def typed_time(given: dict[str, Any], name: str) -> datetime | None:
    time = utc_time(given[name], None, f"--{name}")
    return max(datetime.fromisoformat(time), _EARLIEST) if time else None


def sources(given: dict[str, Any], recorded: Records) -> Sources:
    if given["loki"] and given["no_log_store"]:
        raise Failure("--loki names a log store, and --no-log-store asks none.")
    servers = (metrics.server(given, product) for product in ("Prometheus", "Loki"))
    prometheus, loki = (Named(server.name, server) if server else None for server in servers)
    return Sources(prometheus, loki, recorded)


def kubectls(given: dict[str, Any]) -> list[Kubectl]:
    """Return one for each context that --context names or matches."""
    names: list[str] = []
    for glob in given["contexts"]:
        try:
            known = Kubectl(None, given["kubeconfig"]).contexts() if set(glob) & set("*?[") else [glob]
        except RefusedError as error:
            raise Failure(f"The contexts cannot be listed: {error}") from None
        if not (matching := [name for name in known if fnmatchcase(name, glob)]):
            raise Failure(f"--context {glob} matches none of {listed(known or ['the contexts'], 10)}.")
        names += matching
    if given["cluster"] and len(set(names)) > 1:
        raise Failure("--cluster names one cluster, and --context several.")
    return [Kubectl(name, given["kubeconfig"]) for name in dict.fromkeys(names)] or [Kubectl(None, given["kubeconfig"])]


@contextmanager
def gathering(since: datetime, clusters: Sequence[str | None], path: str | None) -> Iterator[list[Bundle]]:
    """Yield bundles to fill, and then save them. A path that cannot be written is refused before any is filled."""
    with writing(path or "A temporary file"), ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="kube-inquest-"))
        bundles = [Bundle(folder, since, name, is_alone=len(clusters) == 1) for name in clusters]
        file = stack.enter_context(written_whole(path, 0o600)) if path else None
        yield bundles
        if not any(bundle.names for bundle in bundles):
            missing = (line for bundle in bundles for line in bundle.missing(folded=True))
            raise Failure("\n  ".join(["Nothing could be collected.", *missing]))
        if file:
            write_archive(bundles, file)


def cluster_names(asked: Sequence[Kubectl]) -> list[str | None]:
    return [kubectl.context or kubectl.config.context for kubectl in asked]


def fetched(plans: Sequence[Plan], asked: Sequence[Kubectl], bundles: list[Bundle], named: Sources) -> list[Fetch]:
    """Return the fetches that gave something. One cluster that cannot be reached costs only its own part."""

    def run(plan: Plan, kubectl: Kubectl, bundle: Bundle) -> Fetch | None:
        fetch = Fetch(
            plan, kubectl, bundle, say if len(asked) == 1 else lambda line: say(f"{bundle.cluster}: {line}"), named
        )
        try:
            fetch.run()
        except NothingCollectedError as error:
            if len(asked) == 1:
                raise Failure(str(error)) from None
            bundle.gaps = [Gap("everything", str(error).removeprefix("Nothing could be collected: "), "")]
            return None
        return fetch

    jobs = [partial(run, *own) for own in zip(plans, asked, bundles, strict=True)]
    done = [jobs[0]()] if len(jobs) == 1 else Runner().side_by_side(jobs, _CLUSTERS_AT_ONCE)
    if not any(done):
        raise Failure("\n  ".join(["No cluster could be read.", *(line for it in bundles for line in it.missing())]))
    return list(filter(None, done))


def _plan(given: dict[str, Any]) -> Plan:
    since, now = typed_time(given, "since"), datetime.now(UTC)
    return Plan(
        now,
        since,
        nodes=given["nodes"],
        asks_every_node=True,
        finds_prometheus=not (given["no_history"] or given["prometheus"]),
        asks_log_store=not given["no_log_store"],
        cluster=given["cluster"],
    )


def commands(given: dict[str, Any]) -> Iterable[str]:
    plan = _plan(given)
    if given["local"]:
        return [shlex.join(item.command) for item in local.items(plan.span([]))]
    return [command for kubectl in kubectls(given) for command in dry_run.commands(plan, kubectl)]


def collect(path: str, given: dict[str, Any]) -> None:
    plan, asked = _plan(given), [] if given["local"] else kubectls(given)
    with gathering(plan.start, cluster_names(asked) or [None], path) as bundles:
        if given["local"]:
            local.fetch(plan.span([]), bundles[0])
        else:
            fetched([plan] * len(asked), asked, bundles, sources(given, Records()))
    for line in (line for bundle in bundles for line in bundle.missing(folded=True)):
        say(f"Not collected: {line}")
    say(f"Wrote {path} with {count(sum(len(bundle.names) for bundle in bundles), 'file')}. {KEEPS_NAMES}")
