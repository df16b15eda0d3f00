"""Group verdicts by their culprit: one root cause covers all its episodes, replicas and nodes."""

from collections import Counter, defaultdict

from msgspec import Struct, field
from msgspec.structs import replace

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, ends
from forensics.evidence.pods import PodRecord, PodSpec, requested
from forensics.history.queries import Shape
from forensics.problems import statuses
from forensics.problems.blame import UNKNOWN, Blame, Sign, workload_key, workload_party
from forensics.problems.culprits import Culprits
from forensics.problems.folders import Share
from forensics.problems.patterns import MemoryHistories, MemoryHistory, Trouble
from forensics.replays.past import runs_before
from forensics.verdicts.oom_kills import OomDoubt, OomVerdict
from forensics.verdicts.shortages import Shortage
from forensics.verdicts.verdict import Verdict, digest
from parsers.records.objects import Container
from reports.causes import STORAGE_LIMITS, Cause, FindingKind, Resource
from reports.facts import EvictionFacts, OomFacts
from reports.problems import DiskConsumer, Party, Pattern, ProblemBasis, ProblemFacts

HARMS = (FindingKind.OOM_KILL, FindingKind.EVICTION, FindingKind.KILL)
_PATTERNS: dict[Shape | None, Pattern] = {Shape.GROWTH: "growth", Shape.SPIKE: "spike", Shape.TIGHT: "tight"}
_BASES: tuple[ProblemBasis, ...] = ("stated", "inferred", "likely", "undetermined")


class RootCause(Struct, eq=False, kw_only=True):
    """`blame` is the best of its verdicts' grounds, and `spec` the culprit's as it last was."""

    id: str
    blames: dict[Verdict, Blame]
    blame: Blame
    basis: ProblemBasis
    harms: list[Verdict]  # Its kills and evictions.
    pods: list[PodRecord]  # The culprit's.
    victims: list[Party]
    count: int
    count_at_least: int
    count_is_rough: bool
    start: Moment | None
    end: Moment | None
    spec: PodSpec
    facts: ProblemFacts
    signs: tuple[Sign, ...]
    reasons: list[str]  # As controllers stated them, the most frequent first.
    pattern: Pattern | None = None
    memory_history: MemoryHistory = field(default_factory=MemoryHistory)
    usual: RootCause | None = None  # With an unknown culprit: the same, with its usual one.

    @property
    def verdicts(self) -> list[Verdict]:
        return list(self.blames)

    @property
    def culprit(self) -> Party:
        return self.blame.culprit

    @property
    def container(self) -> Container | None:
        """Return the culprit's container, as it was."""
        return self.spec.container(None if self.blame.lone_spec else self.culprit.container)

    @property
    def telling(self) -> Verdict:
        """Return the latest verdict, but for one that says next to nothing."""
        verdicts = (self.harms or self.verdicts)[::-1]
        is_cut = (isinstance(verdict, OomVerdict) and verdict.doubt is OomDoubt.REPORT_CUT for verdict in verdicts)
        return next((verdict for verdict, cut in zip(verdicts, is_cut, strict=True) if not cut), verdicts[0])

    @property
    def nodes(self) -> list[str]:
        return sorted({blame.node for blame in self.blames if blame.node})

    @property
    def harmed_others(self) -> bool:
        return bool(self.victims) and (self.culprit != UNKNOWN or self.blame.shortage is not None)


def _key(verdict: Verdict, blame: Blame, only_node: str | None) -> tuple[object, ...]:
    """`only_node` is the one node that the evidence's shortages name, if there is just one."""
    culprit = blame.culprit
    if culprit.type == "workload":
        if blame.pod and (blame.pod.name or blame.pod.uid):
            return culprit.namespace, culprit.name or blame.pod.uid, culprit.container
        if blame.holding:
            return None, blame.holding.process, culprit.container
        return *((culprit.namespace, culprit.name) if culprit.name else workload_key(verdict)), culprit.container
    if culprit != UNKNOWN:
        return culprit.node, culprit.name
    if blame.shortage or verdict.cause is Cause.GC_THRESHOLD:
        return (verdict.node or only_node,)
    return verdict.kind.value, *(workload_key(verdict) if verdict.kind in HARMS else (verdict.node,))


def _victim(verdict: Verdict) -> Party | None:
    if verdict.pod or verdict.run:
        return workload_party(verdict.pod)
    is_outside = isinstance(verdict, OomVerdict) and verdict.dump and verdict.dump.victim_is_outside_pods
    return (
        Party("host", verdict.facts.victim_name, node=verdict.node)
        if is_outside and isinstance(verdict.facts, OomFacts)
        else None
    )


def _most_frequent_first[Item: (Party, str)](items: list[Item]) -> list[Item]:
    return [item for item, _ in Counter(items).most_common()] if len(items) > 1 else items


def _victims(blames: dict[Verdict, Blame], harms: list[Verdict]) -> list[Party]:
    """Return those who suffered for the culprit, the most often hit first."""
    victims = []
    for verdict in harms:
        blame = blames[verdict]
        if blame.shortage is None and blame.culprit.type == "workload":
            continue
        victim = _victim(verdict)
        is_named_alike = (
            victim and victim.name and (victim.name, victim.namespace) == (blame.culprit.name, blame.culprit.namespace)
        )
        if victim and not is_named_alike and not (blame.pod and verdict.pod is blame.pod):
            victims.append(victim)
    return _most_frequent_first(victims)


def _count(harms: list[Verdict], restarts: dict[PodRecord | None, int]) -> int:
    """Return how often a problem struck.

    A container's restarts and its findings tell of the same kills, so the larger counts, never their sum.
    """
    if not restarts:
        return len(harms)
    by_pod = Counter(harm.pod for harm in harms)
    return sum(max(times, restarts.get(pod, 0)) for pod, times in by_pod.items())


def _consumer(share: Share, problem: RootCause) -> DiskConsumer:
    host = Party("host", share.process, node=problem.verdicts[0].node) if share.what == "host" else None
    amounts = (None, share.amount) if problem.blame.resource is Resource.INODES else (share.amount, None)
    return DiskConsumer(share.what, share.path, workload_party(share.pod) if share.pod else host, *amounts)


def _add_culprits_figures(problem: RootCause) -> None:
    blame, facts, container = problem.blame, problem.facts, problem.container
    amounts = [blame.holding.amount for blame in problem.blames.values() if blame.holding]
    held = max(amounts, default=blame.remainder.amount if blame.remainder else None)
    capacity = blame.shortage.capacity if blame.shortage and held else None
    if account := blame.account:
        capacity = capacity or account.capacity
        facts.consumers = [_consumer(share, problem) for share in account.shares] or None
    if blame.resource in (Resource.INODES, Resource.PIDS):
        facts.held_count, facts.capacity_count = held, capacity
    else:
        facts.held_bytes, facts.capacity_bytes = held, capacity
    if problem.culprit.type != "workload":
        return
    facts.pods, facts.pod_uid = (
        len(problem.pods) or None,
        blame.pod.uid if blame.pod and not problem.culprit.name else None,
    )
    own = [harm for harm in problem.harms if not problem.blames[harm].shortage]
    if blame.resource is Resource.MEMORY:
        logged = [
            verdict.facts.limit_bytes
            for verdict in own
            if isinstance(verdict.facts, OomFacts) and verdict.facts.limit_bytes
        ]
        # The sum of several containers' limits is not the limit of an unnamed one.
        is_of_the_pod = (
            container or len(problem.spec.running) < 2 or Cause.POD_LIMIT in (it.cause for it in problem.harms)
        )
        declared = container.memory_limit_bytes if container else None
        declared = declared or (problem.spec.memory_limit if is_of_the_pod else None)
        facts.limit_bytes = declared or (logged[-1] if logged else None)
        facts.request_bytes = (requested(container) if container else problem.spec.request()) or None
        facts.heap_limit_bytes = statuses.heap_limit(container, problem.spec)
    elif own and own[-1].cause in STORAGE_LIMITS and isinstance(own[-1].facts, EvictionFacts):
        facts.limit_bytes = own[-1].facts.limit_bytes


def _add_memory_history(evidence: Evidence, memory_histories: MemoryHistories, problem: RootCause) -> None:
    """Add what the samples and revisions show of a workload that took memory."""
    if problem.culprit.type != "workload" or problem.blame.resource is not Resource.MEMORY:
        return
    facts = problem.facts
    own = runs_before(evidence, (harm for harm in problem.harms if not problem.blames[harm].shortage))
    grown = dict.fromkeys(blame.growth.run for blame in problem.blames.values() if blame.growth and blame.growth.run)
    runs = [] if problem.pattern == "startup" else [*own.values(), *grown]
    trouble = Trouble(
        problem.pods, problem.culprit.container, problem.count, problem.start, problem.end, facts.lifetime_seconds
    )
    problem.memory_history = memory_history = memory_histories.of(runs, trouble)
    problem.pattern = problem.pattern or _PATTERNS.get(memory_history.shape)
    facts.growth_bytes_per_hour, facts.level_bytes = memory_history.growth_bytes_per_hour, memory_history.level_bytes
    facts.peak_bytes = memory_history.peak_bytes
    facts.limit_bytes = facts.limit_bytes or (runs[-1].limit_bytes if runs else None)
    if (
        facts.lifetime_seconds is None
        and own
        and all(verdict.facts.main_process_killed for verdict in own if isinstance(verdict, OomVerdict))
    ):
        facts.lifetime_seconds = memory_history.lifetime_s


def _weight(blame: Blame) -> tuple[int, bool]:
    return blame.holding.amount if blame.holding else 0, blame.shortage is not None


def _root_cause(evidence: Evidence, key: tuple[object, ...], blames: dict[Verdict, Blame]) -> RootCause:
    verdicts = list(blames)
    harms = [verdict for verdict in verdicts if verdict.kind in HARMS]
    # The largest holding tells most, and after it the latest verdict.
    verdict = max(reversed(verdicts), key=lambda verdict: _weight(blames[verdict]))
    blame, restarts = blames[verdict], statuses.restarts(harms)
    at_least = sum(harm.kill.times if isinstance(harm, OomVerdict) else 1 for harm in harms)
    at_least = at_least or sum(verdict.kind is FindingKind.IMAGE_DELETION for verdict in verdicts)
    count = max(at_least, _count(harms, restarts))
    start, end = ends(moment for verdict in verdicts for moment in (verdict.moment, verdict.end))
    lives = statuses.lifetimes(evidence, (harm for harm in harms if not blames[harm].shortage))
    reasons = _most_frequent_first([str(blame.reason) for blame in blames.values() if blame.reason])
    signs = {sign for blame in blames.values() for sign in blame.signs}
    problem = RootCause(
        id=f"problem-{digest(key)}",
        blames=blames,
        blame=blame,
        basis=min((blame.basis for blame in blames.values()), key=_BASES.index),
        harms=harms,
        pods=list({blame.pod: None for blame in blames.values() if blame.pod}),
        victims=_victims(blames, harms),
        count=count,
        count_at_least=at_least,
        count_is_rough=count > len(harms) > 0
        or any(isinstance(harm, OomVerdict) and harm.kill.may_be_more for harm in harms),
        start=start,
        end=end,
        spec=blame.lone_spec or evidence.spec_at(blame.pod, verdict.at),
        facts=ProblemFacts(
            lifetime_seconds=statuses.typical(lives),
            restart_count=max(restarts.values(), default=0) or None,
            reason=", ".join(reasons) or None,
        ),
        reasons=reasons,
        signs=tuple(sorted(signs, key=lambda sign: sign.value)),
        pattern="startup"
        if statuses.dies_at_startup(lives, max([statuses.runs_hit(harms), *restarts.values()]))
        else None,
    )
    _add_culprits_figures(problem)
    return problem


def _usual(evidence: Evidence, problem: RootCause) -> RootCause | None:
    """Return the problem as it would be if the victim's own limit ran out, where nothing speaks against that."""
    if not all(blame.may_be_own_limit for blame in problem.blames.values()):
        return None
    blames = {
        kill: replace(blame, culprit=workload_party(kill.pod, kill.container), pod=kill.pod)
        for kill, blame in problem.blames.items()
    }
    return _root_cause(evidence, (), blames)


def rank(problem: RootCause) -> tuple[object, ...]:
    latest = problem.end.at if problem.end and problem.end.is_utc else 0
    return not problem.harms, not problem.harmed_others, -problem.count, -latest, problem.id


def root_causes(evidence: Evidence, verdicts: list[Verdict], shortages: dict[Verdict, Shortage]) -> list[RootCause]:
    """Return them worst first. Every verdict belongs to exactly one."""
    culprits = Culprits(evidence, verdicts, shortages)
    groups: dict[tuple[object, ...], dict[Verdict, Blame]] = defaultdict(dict)
    named = {verdict.node for verdict in shortages} - {None}
    only_node = named.pop() if len(named) == 1 else None
    for verdict in verdicts:
        blame = culprits.of(verdict)
        resource = blame.resource.value if blame.resource else None
        groups[resource, blame.culprit.type, *_key(verdict, blame, only_node)][verdict] = blame
    causes, memory_histories = (
        [_root_cause(evidence, key, blames) for key, blames in groups.items()],
        MemoryHistories(evidence),
    )
    for problem in causes:
        _add_memory_history(evidence, memory_histories, problem)
        if problem.blame.account and problem.blame.account.grower and problem.pods:
            problem.memory_history = memory_histories.of_disk(
                problem.pods, problem.culprit.container, problem.blame.account
            )
        problem.usual = _usual(evidence, problem)
    return sorted(causes, key=rank)
