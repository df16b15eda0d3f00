"""What became of a baseline's problems, by cluster and namespace."""

from collections import Counter
from itertools import groupby

from reports.document import Progress, Report
from reports.spelling import listed


def tally(report: Report) -> str:
    states = Counter(entry.state for entry in report.since_baseline or ())
    counts = [f"{states[state]:,} {state}" for state in ("new", "recurring", "fixed", "quiet") if states[state]]
    return f"Since the baseline: {listed(counts, 4) if counts else 'neither report has a problem'}."


def by_place(report: Report) -> list[tuple[str, list[Progress]]]:
    entries = report.since_baseline or []
    has_several = len({entry.cluster for entry in entries}) > 1

    def place(entry: Progress) -> str:
        namespace = f"Namespace {entry.namespace}" if entry.namespace else "No one namespace"
        return f"{namespace}, cluster {entry.cluster or 'unnamed'}" if has_several else namespace

    return [(name, list(its)) for name, its in groupby(entries, place)]
