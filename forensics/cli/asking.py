"""From `why`'s words and options to a plan, and from what it fetched to a report."""

import os
import sys
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from forensics.assemble.baseline import since_baseline
from forensics.assemble.selection import Selection, SelectionError, select
from forensics.atomic_write import written_whole
from forensics.cli import reading, writing
from forensics.cli.collecting import KEEPS_NAMES, gathering, named_store, say, typed_time
from forensics.cli.options import Failure, utc_time
from forensics.collect import alerts, nearest
from forensics.collect.fetch import Fetch
from forensics.collect.gaps import worded
from forensics.collect.kubectl import NODES, Kubectl
from forensics.collect.plan import Plan
from forensics.collect.targets import NAME, Target, TargetError, parsed
from forensics.narration.live import about_others, history_source, nothing_found
from reports.document import Report, load_report, to_json

_MOST_TARGETS = 20
_ALERT_BYTES = 16 << 20


def _targets(words: tuple[str, ...]) -> list[Target]:
    try:
        if words != ("-",):
            return parsed(words)
        if len(payload := sys.stdin.buffer.read(_ALERT_BYTES + 1)) > _ALERT_BYTES:
            raise TargetError(f"stdin is past the limit of {_ALERT_BYTES >> 20} MiB in one alert.")
        return alerts.targets_in(payload)
    except TargetError as error:
        raise Failure(str(error)) from None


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
        debug_image=given["debug_image"] if given["debug_pod"] else None,
        debug_namespace=(home or kubectl.namespace()) if given["debug_pod"] else "default",
    )


def _baseline(given: dict[str, Any]) -> Report | None:
    if not (path := given["baseline"]):
        if given["update_baseline"]:
            raise click.UsageError("--update-baseline needs --baseline FILE.")
        return None
    if os.path.realpath(path) in (os.path.realpath(given[name] or "") for name in ("output_file", "save")):
        raise click.UsageError("The baseline would be overwritten. --update-baseline keeps it current.")
    if not os.path.exists(path) or (os.path.isfile(path) and not os.path.getsize(path)):
        if given["update_baseline"]:
            return None
        raise Failure(f"--baseline {path} is missing or empty. With --update-baseline, the first run writes it.")
    if not (saved := reading.records_of([path], {}).saved_reports):
        raise Failure(f"--baseline {path} is no report that `-o json` wrote.")
    try:
        return load_report(saved[0].text)
    except ValueError as error:
        raise Failure(f"--baseline {path} cannot be opened: {error}") from None


def _selected(whole: Report, fetch: Fetch, plan: Plan, given: dict[str, Any]) -> Report:
    namespaces = () if plan.targets or given["all_namespaces"] else given["namespaces"] or (plan.namespace or "",)
    scope = Selection(namespaces=namespaces, subjects=tuple(found.subject(whole) for found in fetch.found))
    own = select(whole, scope)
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
    # `collect` would get no more than was just fetched.
    report = replace(report, gaps=[detail for detail in report.gaps if detail.label != "Next"])
    if report.findings:
        return report
    unexplained = next((detail.text for detail in whole.gaps if detail.label == "Unexplained"), None)
    return replace(report, headline=nothing_found(fetch.checked(), unexplained, is_filtered=bool(kept)))


def why(words: tuple[str, ...], given: dict[str, Any]) -> Report:
    """Show the answer, and return it."""
    baseline = _baseline(given)
    kubectl, targets = Kubectl(given["context"], given["kubeconfig"]), _targets(words)
    plan = _plan(targets[:_MOST_TARGETS], given, kubectl)
    with gathering(plan, given["save"]) as bundle:
        fetch = Fetch(plan, kubectl, bundle, say, named_store(given))
        fetch.run()
        notes = [nearest.not_found(kubectl, target) for target in fetch.unknown()]
        if notes and len(notes) == len(plan.targets):
            raise Failure("\n".join([*notes, *(f"Not collected: {line}" for line in worded(bundle.gaps))]))
        if plan.namespace and not plan.targets and fetch.is_empty:
            raise Failure(nearest.empty_namespace(kubectl, plan.namespace))
        whole = reading.analysis_of(bundle.records(), {}).report
    if given["save"]:
        say(f"Wrote {given['save']}. {KEEPS_NAMES}")
    if len(targets) > _MOST_TARGETS:
        notes.append(f"Only the first {_MOST_TARGETS} of {len(targets)} targets were examined.")
    sources = [history_source(fetch.history)] if fetch.history else []
    whole = replace(whole, notes=[*notes, *sources, *whole.notes], routine_notes=[*sources, *whole.routine_notes])
    report = _selected(whole, fetch, plan, given)
    shown = since_baseline(report, baseline) if baseline else report
    writing.show(shown, given)
    if given["update_baseline"]:
        with writing.writing(given["baseline"]), written_whole(given["baseline"]) as file:
            file.write(to_json(report))
    return shown
