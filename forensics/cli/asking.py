"""From `why`'s words and options to a plan, and from what it fetched to a report."""

import sys
from datetime import UTC, datetime, timedelta
from typing import Any

import click
from msgspec.structs import replace

from forensics.assemble.contexts import aim_commands
from forensics.assemble.selection import Selection, SelectionError, select
from forensics.atomic_write import written_whole
from forensics.cli import baselines, collecting, reading, writing
from forensics.cli.collecting import KEEPS_NAMES, typed_time
from forensics.cli.options import Failure, say, utc_time
from forensics.collect import alerts, nearest
from forensics.collect.fetch import Fetch
from forensics.collect.kubectl import NODES, Kubectl
from forensics.collect.plan import MOST_TARGETS, Plan
from forensics.collect.recording.folder import records_in
from forensics.collect.targets import NAME, Target, TargetError, parsed
from forensics.narration.live import about_others, history_source, log_source, nothing_found
from forensics.narration.restarts import with_restarts
from parsers.records.sources import FileError, Records
from reports.document import Report, to_json
from reports.spelling import listed

_ALERT_BYTES = 16 << 20
_MOST_RECORDS = 500
_WRITTEN_WITHIN = timedelta(hours=2)  # Of its incident.


def _targets(words: tuple[str, ...]) -> list[tuple[Target, str | None]]:
    """Return each target, with the cluster that an alert gives it."""
    try:
        if words != ("-",):
            return [(target, None) for target in parsed(words)]
        if len(payload := sys.stdin.buffer.read(_ALERT_BYTES + 1)) > _ALERT_BYTES:
            raise TargetError(f"stdin is past the limit of {_ALERT_BYTES >> 20} MiB in one alert.")
        return alerts.targets_in(payload)
    except TargetError as error:
        raise Failure(str(error)) from None


def _shared_out(
    targets: list[tuple[Target, str | None]], given: dict[str, Any]
) -> tuple[list[tuple[Kubectl, list[Target]]], list[str]]:
    """Return each cluster with its targets, and notes. An alert about another cluster is never looked up here."""
    asked, strays = [], {cluster for _, cluster in targets if cluster}
    for kubectl in collecting.kubectls(given):
        names = {None, given["cluster"], *(kubectl.config.names if strays else ())}
        own = [target for target, cluster in targets if cluster in names]
        asked += [(kubectl, list(dict.fromkeys(own)))] if own or not targets else []
    strays -= {given["cluster"], *(name for kubectl, _ in asked if strays for name in kubectl.config.names)}
    about = f"about cluster {listed(sorted(strays))}" if strays else ""
    if not asked:
        raise Failure(
            f"The alert is {about}, and this context has another name. Choose its context with --context, or if"
            f" this is that cluster, add --cluster {min(strays)}."
        )
    return asked, [f"The alerts {about} were left out."] if strays else []


def _recorded(given: dict[str, Any]) -> Records:
    since, until = typed_time(given, "since"), typed_time(given, "until")
    with writing.writing(folder := given["records"]):
        made = records_in(folder) if folder else []
    paths = [
        str(path)
        for time, path in made
        if not (since and time < since) and not (until and time > until + _WRITTEN_WITHIN)
    ]
    records = reading.read_records(reading.listed_inputs(paths[-_MOST_RECORDS:])) if paths else Records()
    # What was gone then may be back, and the cluster is about to be asked.
    records.context[:] = [row for row in records.context if not row.key.startswith("gone_")]
    if len(paths) > _MOST_RECORDS:
        what = (
            f"has {len(paths):,} records for that time, and the latest {_MOST_RECORDS} were read; narrow it"
            " with --until"
        )
        records.problems.append(FileError(folder, what))
    elif folder and not made:
        records.problems.append(FileError(folder, "holds no records"))
    return records


def _plan(targets: list[Target], given: dict[str, Any], kubectl: Kubectl) -> Plan:
    since, until = typed_time(given, "since"), typed_time(given, "until")
    now, typed = datetime.now(UTC), given["namespaces"]
    if since and since > min(until or now, now):
        raise Failure(f"--since {given['since']!r} is later than {'--until' if until else 'now'}.")
    is_wide = given["all_namespaces"] or len(typed) > 1 or not all(map(NAME.fullmatch, typed))
    is_placed = all(target.namespace or target.resource is NODES for target in targets)
    if is_wide and not is_placed:
        raise click.UsageError("A pod or a workload lies in one namespace: give it with -n.")
    namespace = None if is_wide else typed[0] if typed else None if targets and is_placed else kubectl.namespace()
    targets = [
        target if target.resource is NODES else target._replace(namespace=target.namespace or namespace)
        for target in targets
    ]
    home = given["debug_namespace"] or namespace or next(filter(None, (target.namespace for target in targets)), None)
    if home and not NAME.fullmatch(home):
        raise click.UsageError(f"{home!r} cannot be the name of a namespace.")
    return Plan(
        now,
        since,
        until,
        targets=tuple(targets),
        namespace=namespace,
        nodes=tuple(filter(NAME.fullmatch, given["nodes"])),
        finds_prometheus=not given["no_history"],
        asks_log_store=not given["no_log_store"],
        cluster=given["cluster"],
        reads_logs=given["logs"],
        debug_image=given["debug_image"] if given["debug_pod"] else None,
        debug_namespace=given["debug_namespace"],
        home=home or kubectl.namespace(),
    )


def _scope(whole: Report, fetches: list[Fetch], given: dict[str, Any]) -> Selection:
    subjects = tuple(found.subject(whole) for fetch in fetches for found in fetch.review.found)
    own = given["namespaces"] or tuple(fetch.plan.namespace or "" for fetch in fetches)
    return Selection(namespaces=() if subjects or given["all_namespaces"] else own, subjects=subjects)


def _selected(whole: Report, scope: Selection, fetches: list[Fetch], given: dict[str, Any]) -> Report:
    own, plan = select(whole, scope), fetches[0].plan
    kept = {finding.id for finding in own.findings}
    others = [finding for finding in whole.findings if finding.id not in kept]
    nodes = sorted({finding.node for finding in others if finding.node and NAME.fullmatch(finding.node)})
    own = replace(own, notes=[*whole.notes, about_others(len(others), nodes)] if others else whole.notes)
    since, until = (utc_time(time.isoformat(), None, "") if time else None for time in (plan.since, plan.until))
    filters = {name: given[name] for name in ("nodes", "pods", "images", "kinds", "ids")}
    try:
        report = select(own, Selection(since, until, **filters))
    except SelectionError as error:
        raise Failure(str(error)) from None

    def of(fetch: Fetch, text: str) -> str:
        return f"{fetch.bundle.cluster}: {text}" if len(given["contexts"]) > 1 or len(fetches) > 1 else text

    # `collect` would get no more than was just fetched.
    gaps = [detail for detail in report.gaps if detail.label != "Next"]
    report = replace(report, gaps=gaps, state=[of(fetch, state) for fetch in fetches for state in fetch.states()])
    if report.findings:
        return report
    unexplained = next((detail.text for detail in whole.gaps if detail.label == "Unexplained"), None)
    said = " ".join(of(it, nothing_found(it.checked(), unexplained, is_filtered=bool(kept))) for it in fetches)
    return replace(report, headline=f"{with_restarts('', report.restarts).strip()} {said}".strip())


def _not_found(fetches: list[Fetch], *, has_several: bool) -> list[str]:
    """Return a note for each target of which nothing tells. Fail where that leaves nothing to answer."""
    notes = [
        f"{f'{fetch.bundle.cluster}: ' if has_several else ''}{nearest.not_found(fetch.kubectl, target)}"
        for fetch in fetches
        for target in fetch.unknown()
    ]
    if notes and len(notes) == sum(len(fetch.plan.targets) for fetch in fetches):
        missing = (f"Not collected: {line}" for fetch in fetches for line in fetch.bundle.missing())
        raise Failure("\n".join([*notes, *missing]))
    first = fetches[0]
    if first.plan.namespace and not first.plan.targets and all(fetch.is_empty for fetch in fetches):
        raise Failure(nearest.empty_namespace(first.kubectl, first.plan.namespace))
    return notes


def why(words: tuple[str, ...], given: dict[str, Any]) -> Report:
    """Show the answer, and return it."""
    if given["update_baseline"] and not given["baseline"]:
        raise click.UsageError("--update-baseline needs --baseline FILE.")
    baseline, targets = baselines.opened(given), _targets(words)
    shared, notes = _shared_out(targets[:MOST_TARGETS], given)
    asked, plans = [kubectl for kubectl, _ in shared], [_plan(own, given, kubectl) for kubectl, own in shared]
    if given["debug_pod"] and len(asked) > 1:
        raise click.UsageError("--debug-pod takes one --context.")
    named = collecting.sources(given, _recorded(given))
    with collecting.gathering(plans[0].start, collecting.cluster_names(asked), given["save"]) as bundles:
        fetches = collecting.fetched(plans, asked, bundles, named)
        notes += _not_found(fetches, has_several=len(asked) > 1)
        records = Records()
        for part in (*(bundle.records() for bundle in bundles), named.recorded):
            records.extend(part)
        analysis = reading.analysis_of(records, {})
    if given["save"]:
        say(f"Wrote {given['save']}. {KEEPS_NAMES}")
    if len(targets) > MOST_TARGETS:
        notes.append(f"Only the first {MOST_TARGETS} of {len(targets)} targets were examined.")
    sources = [history_source(fetch.history) for fetch in fetches if fetch.history]
    sources += (log_source(fetch.log_store) for fetch in fetches if fetch.log_store)
    whole = analysis.report
    whole = replace(whole, notes=[*notes, *sources, *whole.notes], routine_notes=[*sources, *whole.routine_notes])
    aim_commands(whole, {kubectl.context for kubectl in asked})
    scope = _scope(whole, fetches, given)
    report = _selected(whole, scope, fetches, given)
    if unread := [bundle.cluster or "" for bundle in bundles if all(it.bundle is not bundle for it in fetches)]:
        report = replace(report, headline=f"{report.headline} Not read: {listed(unread)}.")
    shown = baselines.compared(whole, report, baseline, analysis, given, scope)
    writing.show(shown, given)
    if given["update_baseline"]:
        with writing.writing(given["baseline"]), written_whole(given["baseline"]) as file:
            file.write(to_json(report))
    return shown
