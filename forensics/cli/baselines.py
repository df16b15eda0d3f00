"""`--baseline`: open the earlier report, and compare with it under the same filters."""

import os
from typing import Any

from forensics.analysis import Analysis
from forensics.assemble import baseline as comparison
from forensics.assemble.selection import Selection, select
from forensics.cli import reading
from forensics.cli.options import Failure
from reports.document import Report, load_report


def opened(given: dict[str, Any]) -> Report | None:
    """Return None where there is none, or none yet."""
    if not (path := given["baseline"]):
        return None
    if os.path.realpath(path) in (os.path.realpath(given.get(name) or "") for name in ("output_file", "save")):
        raise Failure("The baseline would be overwritten. `why --update-baseline` keeps it current.")
    if not os.path.exists(path) or (os.path.isfile(path) and not os.path.getsize(path)):
        if given.get("update_baseline"):
            return None
        raise Failure(f"--baseline {path} is missing or empty. With `why --update-baseline`, the first run writes it.")
    if not (saved := reading.records_of([path], {}).saved_reports):
        raise Failure(f"--baseline {path} is no report that `-o json` wrote.")
    try:
        return load_report(saved[0].text)
    except ValueError as error:
        raise Failure(f"--baseline {path} cannot be opened: {error}") from None


def compared(
    whole: Report,
    shown: Report,
    baseline: Report | None,
    analysis: Analysis | None,
    given: dict[str, Any],
    scope: Selection | None = None,
) -> Report:
    if not baseline:
        return shown
    names = ("nodes", "pods", "images", "kinds", *(() if scope else ("namespaces",)))
    in_scope = select(select(baseline, scope or Selection()), Selection(**{name: given[name] for name in names}))
    evidence = {part.cluster.name: part.evidence for part in analysis.clusters} if analysis else {}
    if analysis and len(evidence) < len(analysis.clusters):  # Nothing tells which unnamed cluster was which.
        del evidence[None]
    return comparison.compared(whole, shown, baseline, in_scope, evidence)
