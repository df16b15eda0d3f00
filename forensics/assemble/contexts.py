"""Aim each printed command at the context that its cluster was asked through."""

import re
from collections.abc import Container

from msgspec.structs import replace

from forensics.narration.shell import shell
from reports.document import Report
from reports.parts import Missing

_PROGRAM = re.compile(r"(?:^|(?<=[`(\n])|(?<=[|&;] ))(?:kubectl|kube-inquest (?:why|collect|record))(?= )")


def _aimed(text: str, context: str) -> str:
    return _PROGRAM.sub(lambda found: f"{found[0]} {shell(t'--context {context}')}", text)


def _aimed_all(wanted: list[Missing], context: str) -> list[Missing]:
    return [replace(missing, command=_aimed(missing.command, context)) for missing in wanted]


def aim_commands(report: Report, contexts: Container[str | None]) -> None:
    """Without this, a pasted fix would change whichever cluster is the current one."""
    for problem in report.problems:
        if problem.cluster and problem.cluster in contexts:
            problem.missing = _aimed_all(problem.missing, problem.cluster)
            for action in problem.actions:
                action.command = action.command and _aimed(action.command, problem.cluster)
    for finding in report.findings:
        if finding.cluster and finding.cluster in contexts:
            finding.missing = _aimed_all(finding.missing, finding.cluster)
            finding.advice = [_aimed(step, finding.cluster) for step in finding.advice]
    for loop in report.restarts:
        if loop.cluster and loop.cluster in contexts:
            loop.next = _aimed(loop.next, loop.cluster)
