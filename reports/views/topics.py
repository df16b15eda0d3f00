"""What every format tells, one at a time: a problem with the findings that prove it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from reports.document import Finding, Incident, Report, StoryLine
from reports.parts import Detail, Missing
from reports.problems import Action, Party, Problem, ProblemFacts
from reports.spelling import owner, short_span, subject, where
from reports.views.folding import fold
from reports.views.trends import ranked

_LEAST_DIGITS = 6
_MOST_ACTIONS = 3
_MOST_RESTARTS = 5


class Topic(Struct, frozen=True):
    """`findings` are those of the problem's that the filters kept. `short_id` is what `--id` takes, if anything."""

    number: int
    problem: Problem
    findings: list[Finding]
    short_id: str | None
    is_ongoing: bool
    steps: Sequence[StoryLine] = ()  # An incident's story.

    @property
    def title(self) -> str:
        return title(self.problem)

    @property
    def scope(self) -> str:
        """Say where and when it happened, as far as that is known."""
        problem = self.problem
        return ", ".join(filter(None, [where(problem.nodes), short_span(problem.first, problem.last)]))

    @property
    def harmed(self) -> list[str]:
        """Return each workload that lost a pod or a process, the culprit too."""
        return list({owner(finding): None for finding in self.findings if finding.pod})

    @property
    def action_label(self) -> str:
        """A first step that only looks for the culprit is no fix."""
        sets_nothing = not any(action.field for action in self.problem.actions[:1])
        return "Next" if self.problem.culprit.type == "unknown" and sets_nothing else "Fix"

    def missing(self, shown: Iterable[Action]) -> list[Missing]:
        """Return what is missing, except where an action already says how to get it."""
        commands = {action.command for action in shown}
        return [gap for gap in self.problem.missing if gap.command not in commands]


def closing(report: Report, most: int | None = _MOST_RESTARTS) -> list[Detail]:
    """Return what follows the problems: restart loops, then what was read and what is absent."""
    loops = [
        Detail("Restarts", loop.next if not report.findings and not at else f"{loop.summary} {loop.next}")
        for at, loop in enumerate(report.restarts[:most])
    ]
    more = len(report.restarts) - len(loops)
    return [*loops, *([Detail("Restarts", f"And {more:,} more, which -o json lists")] if more else ()), *report.gaps]


def title(problem: Problem) -> str:
    return f"{problem.title} (likely)" if problem.basis == "likely" else problem.title


def is_in_headline(report: Report) -> bool:
    """Return whether the headline already gives this title. A lone problem's title is not given twice."""
    return len(report.problems) == 1 and report.problems[0].title in report.headline


def id_digits(report: Report) -> int:
    """Return how many digits tell every id apart, as git does for commits."""
    ids = [*(finding.id for finding in report.findings), *(problem.id for problem in report.problems)]
    digits = {identifier.partition("-")[2] for identifier in ids}
    return next((n for n in range(_LEAST_DIGITS, 12) if len({digit[:n] for digit in digits}) == len(digits)), 12)


def short_id(whole: str, digits: int) -> str:
    prefix, _, number = whole.partition("-")
    return f"{prefix}-{number[:digits]}"


def _as_problem(incident: Incident, findings: Sequence[Finding]) -> Problem:
    nobody = Party("unknown")
    examples = [group.example for group in fold(findings)] if len(findings) > 1 else findings
    actions = {f"{subject(finding)}: {finding.advice[0]}": finding.snippet for finding in examples if finding.advice}
    return Problem(
        id=incident.id,
        resource=None,
        basis="undetermined" if all(finding.basis == "undetermined" for finding in examples) else "stated",
        culprit=nobody,
        victims=[],
        title=incident.title,
        summary=" ".join(filter(None, [incident.summary, incident.culprit])),
        count=len(findings),
        first=incident.start,
        last=incident.end,
        nodes=incident.nodes,
        findings=incident.findings,
        facts=ProblemFacts(),
        actions=[Action(target=nobody, text=text, snippet=snippet) for text, snippet in actions.items()][
            :_MOST_ACTIONS
        ],
        evidence=[],
        missing=[],
    )


def topics(report: Report) -> list[Topic]:
    """Return the problems, worst or largest share first. In a report that 0.1.0 saved, incidents stand in."""
    by_id = {finding.id: finding for finding in report.findings}

    def kept(ids: list[str]) -> list[Finding]:
        return [by_id[identifier] for identifier in ids if identifier in by_id]

    if not report.problems:
        incidents = ((incident, kept(incident.findings)) for incident in report.incidents)
        return [
            Topic(n, _as_problem(incident, its), its, None, incident.ongoing, incident.steps)
            for n, (incident, its) in enumerate(incidents, 1)
        ]
    digits = id_digits(report)
    recurring = {incident.findings[-1] for incident in report.incidents if incident.ongoing}
    return [
        Topic(
            n,
            problem,
            kept(problem.findings),
            problem.id.partition("-")[2][:digits],
            not recurring.isdisjoint(problem.findings),
        )
        for n, problem in enumerate(
            [*ranked(report.problems), *(problem for problem in report.problems if not problem.trend)], 1
        )
    ]
