"""CSV: one row for every finding, check or outcome."""

import csv
import io
from collections.abc import Iterator

from reports.document import Audit, Document, Report
from reports.spelling import printable

_FIELDS = (
    "id", "kind", "cause", "basis", "time", "time_earliest", "time_latest", "time_as_written", "node", "namespace",
    "workload", "pod", "pod_uid", "container", "container_id", "image", "summary",
)  # fmt: skip
_FACTS = (
    "exit_code", "victim_pid", "victim_name", "main_process_killed", "qos_class", "priority", "rank", "signal",
    "limit_bytes", "usage_bytes", "request_bytes", "threshold_bytes", "available_bytes", "size_bytes", "usage_percent",
)  # fmt: skip


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    text = printable(value)
    # A spreadsheet runs a cell that starts with one of these as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _rows(document: Document) -> Iterator[tuple[object, ...]]:
    if isinstance(document, Report):
        yield *_FIELDS, *_FACTS, "advice", "source", "line", "quote", "problem", "cluster", "since_baseline"
        states = {entry.problem: entry.state for entry in document.since_baseline or ()}
        for entry in document.since_baseline or ():
            if entry.state in ("fixed", "quiet"):  # No finding stands for these.
                cells = {"namespace": entry.namespace, "summary": entry.summary}
                blanks = (None,) * (len(_FACTS) + 4)
                yield *map(cells.get, _FIELDS), *blanks, entry.problem, entry.cluster, entry.state
        problem_of = {finding: problem.id for problem in document.problems for finding in problem.findings}
        for finding in document.findings:
            cited = (
                (finding.evidence[0].source, finding.evidence[0].line, finding.evidence[0].text)
                if finding.evidence
                else (None, None, None)
            )
            yield (
                *(getattr(finding, name) for name in _FIELDS),
                *(getattr(finding.facts, name, None) for name in _FACTS),
                " ".join(finding.advice),
                *cited,
                problem_of.get(finding.id),
                finding.cluster,
                states.get(problem_of.get(finding.id, "")),
            )
    elif isinstance(document, Audit):
        yield "check", "severity", "nodes", "namespace", "workload", "summary", "advice"
        for check in document.checks:
            yield (
                check.check,
                check.severity,
                " ".join(check.nodes),
                check.namespace,
                check.workload,
                check.summary,
                " ".join(check.advice),
            )
    else:
        yield "finding", "kind", "cause", "subject", "verdict", "summary"
        yield from (
            (outcome.finding, outcome.kind, outcome.cause, outcome.subject, outcome.verdict, outcome.summary)
            for outcome in document.outcomes
        )


def render(document: Document) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in _rows(document))
    return text.getvalue()
