"""Whether a ticket's recipient gets the same answer, and which of its ids stands for which."""

from collections import Counter, defaultdict
from collections.abc import Callable
from operator import ne
from typing import NamedTuple

import msgspec

from forensics.narration.gaps import NO_LOGS
from forensics.share.vocabulary import is_known
from parsers.records.texts import Holds
from reports.document import Finding, Report
from reports.problems import Party, Problem

Answer = dict[str, object]
Rename = Callable[[Holds, str], str | None]

# Any other text among the facts may be a name, so only its presence is compared.
_TIMES = frozenset({"time", "last_time"})
_TERMS = frozenset({
    "counter", "dominant_memory", "qos_class", "signal", "threshold_type", "setting", "ranked_by", "condition",
    "outcome", "field",
})  # fmt: skip


class Difference(NamedTuple):
    id: str  # Of the original's finding or problem, or else of the recipient's.
    fields: tuple[str, ...]  # Empty where the other report has nothing like it.


class Comparison(NamedTuple):
    differences: list[Difference]
    real_ids: dict[str, str]


def _figures(value: object, key: str = "") -> object:
    if isinstance(value, dict):
        return tuple(sorted((name, _figures(item, name)) for name, item in value.items()))
    if isinstance(value, list | tuple):
        return tuple(_figures(item, key) for item in value)
    if isinstance(value, str) and key not in _TIMES and not (key in _TERMS and is_known(value)):
        return "text"
    return value


def _facts(facts: object) -> Answer:
    return {name: _figures(value, name) for name, value in msgspec.to_builtins(facts).items()}


class _Answers:
    """Gives a report's answers under the ticket's names."""

    def __init__(self, rename: Rename) -> None:
        self._rename = rename

    def _name(self, holds: Holds, real: str | None) -> str | None:
        return real and self._rename(holds, real)

    def finding(self, finding: Finding) -> Answer:
        return _facts(finding.facts) | {
            "kind": finding.kind,
            "cause": finding.cause,
            "basis": finding.basis,
            "time": (finding.time, finding.time_earliest, finding.time_latest),
            "node": self._name(Holds.NODE, finding.node),
            "namespace": self._name(Holds.NAMESPACE, finding.namespace),
            "workload": self._name(Holds.WORKLOAD, finding.workload),
            "pod": self._name(Holds.POD, finding.pod),
            "pod_uid": self._name(Holds.ID, finding.pod_uid),
            "container": self._name(Holds.CONTAINER, finding.container),
            "image": self._name(Holds.IMAGE, finding.image),
        }

    def _party(self, party: Party) -> object:
        name: object = party.name
        if party.type == "workload":
            name = self._name(Holds.WORKLOAD, party.name)
        elif party.type == "controller":
            name = self._name(Holds.ACTOR, party.name)
        elif party.type == "host":  # A process or a unit.
            name = bool(party.name)
        places = (Holds.NAMESPACE, party.namespace), (Holds.CONTAINER, party.container), (Holds.NODE, party.node)
        return party.type, name, *(self._name(*place) for place in places)

    def problem(self, problem: Problem, findings: dict[str, str]) -> Answer:
        return _facts(problem.facts) | {
            "resource": problem.resource,
            "basis": problem.basis,
            "pattern": problem.pattern,
            "culprit": self._party(problem.culprit),
            "victims": frozenset(map(self._party, problem.victims)),
            "count": problem.count,
            "time": (problem.first, problem.last),
            "findings": frozenset(findings.get(finding, finding) for finding in problem.findings),
            "change": _figures(msgspec.to_builtins(problem.change)),
            "actions": tuple(
                (self._party(action.target), action.field, action.old, action.new, action.effect)
                for action in problem.actions
            ),
        }


def _paired(real: dict[str, Answer], sent: dict[str, Answer]) -> Comparison:
    waiting: dict[object, list[str]] = defaultdict(list)
    for id_, answer in reversed(real.items()):
        waiting[frozenset(answer.items())].append(id_)
    real_ids, strays = {}, []
    for id_, answer in sent.items():
        if alike := waiting.get(frozenset(answer.items())):
            real_ids[id_] = alike.pop()
        else:
            strays.append(id_)
    lost = [id_ for alike in waiting.values() for id_ in alike]
    differences = [Difference(id_, ()) for id_ in lost or strays]
    if lost and strays:  # Only the first is looked into, since it is all that a message has room for.
        unlike = (dict(real[lost[0]].items() ^ sent[stray].items()) for stray in strays)
        nearest = min(unlike, key=len)
        differences[0] = Difference(lost[0], tuple(sorted(nearest)))
    return Comparison(differences, real_ids)


def compare(real: Report, sent: Report, rename: Rename) -> Comparison:
    ours, theirs = _Answers(rename), _Answers(lambda _, name: name)
    differences, ids = _paired(
        {finding.id: ours.finding(finding) for finding in real.findings},
        {finding.id: theirs.finding(finding) for finding in sent.findings},
    )
    if differences:
        return Comparison(differences, {})
    differences, problem_ids = _paired(
        {problem.id: ours.problem(problem, {}) for problem in real.problems},
        {problem.id: theirs.problem(problem, ids) for problem in sent.problems},
    )
    # A ticket leaves out untroubled pods, and with them the nodes that only they name.
    gaps = (Counter(gap.label for gap in report.gaps if gap.label != NO_LOGS) for report in (real, sent))
    if not real.findings and ne(*gaps):
        differences.append(Difference("the headline", ("gaps",)))
    incidents = {frozenset(incident.findings): incident.id for incident in real.incidents}
    incident_ids = {
        incident.id: known
        for incident in sent.incidents
        if (known := incidents.get(frozenset(map(ids.__getitem__, incident.findings))))
    }
    return Comparison(differences, ids | problem_ids | incident_ids)
