"""What to do about a node that ran short."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from forensics.advice import fixes
from forensics.advice.actions import Advice, RequestAlone, Step
from forensics.advice.figures import MIB, round_down, round_up
from forensics.advice.fixes import MEMORY_LIMIT, MEMORY_REQUEST, Fix
from forensics.advice.need import normal_use
from forensics.advice.trials import Trials
from forensics.evidence.workloads import ask_of
from forensics.mechanisms.admission import Ask
from forensics.problems.blame import workload_party
from forensics.problems.root_causes import RootCause
from forensics.replays.changes import PIDS_LIMIT, Changes
from forensics.replays.reasons import Displaced
from forensics.verdicts.evictions import EvictionVerdict
from forensics.verdicts.shortages import Holding
from parsers.records.node_logs import Use
from parsers.records.objects import Bounded
from reports.causes import Cause, Resource
from reports.problems import Effect, Party

_MARGIN = 0.9  # Of the room that a node is shown to have.
_WITHOUT_ROOM = 0.5  # Of what the culprit held, where the room is unknown.
_REQUEST_HEADROOM = 1.25
_OVER_NORMAL = 2  # Times what a workload normally uses.
_SMALLEST_CAP = 256 * MIB
_FOLLOW_ON = (Cause.TAINT, Cause.GC_THRESHOLD)  # They come with a shortage, and go with it.
_FEWEST_PIDS = 64


def _bound(holdings: list[Holding]) -> float:
    """Return a bound on one container that leaves the node above its threshold in every episode."""
    return min(
        (holding.room * _MARGIN if holding.room is not None and holding.room > 0 else holding.amount * _WITHOUT_ROOM)
        - holding.beside_container
        for holding in holdings
    )


def _contains(trials: Trials, problem: RootCause, changes: Changes) -> Effect:
    """Return what a limit on the culprit would do.

    A limit contains a problem if every replay spares the neighbours, and stops the culprit at that limit.
    """
    harms = [harm for harm, blame in problem.blames.items() if blame.shortage and harm.cause not in _FOLLOW_ON]
    own = set(problem.pods)
    # A kill inside an episode, or one that only samples tie to a shortage, is replayed against the one that was blamed.
    blamed = trials._replace(shortages={harm: it for harm in harms if (it := problem.blames[harm].shortage)})
    fates = zip(harms, (replay.fate for replay in blamed.replays(harms, changes)), strict=True)
    is_shown = all(fate == "avoided" or (fate == "changed" and verdict.pod in own) for verdict, fate in fates)
    return "contains" if is_shown else "unknown"


def _cap(trials: Trials, problem: RootCause, holdings: list[Holding]) -> Advice:
    is_memory, name, pods = problem.blame.resource is Resource.MEMORY, problem.culprit.container, problem.pods
    resource: Bounded = "memory" if is_memory else "ephemeral-storage"
    field, culprit, workload = f"limits.{resource}", problem.culprit, trials.evidence.workloads.of(pods[-1])
    now, ran = workload.ask(name, resource), problem.spec.container(name)
    had, held = ask_of(ran, resource).limit if ran else None, min(holding.amount for holding in holdings)
    if now.limit and now.limit < min(had or held, held):
        return Advice(Step.ALREADY_CHANGED, culprit, old=now.limit, workload=workload, subject=field, basis=had)
    normal = normal_use(trials.evidence, problem, workload) if is_memory else None
    no_figure = Advice(Step.CAP_CULPRIT, culprit, field, now.limit, workload=workload, basis=normal)
    room = min(_bound(holdings), (is_memory and trials.allocatable(workload.pods)) or held)
    if normal:
        room = min(room, round_up(max(_OVER_NORMAL * normal, _SMALLEST_CAP)))
    elif workload.kind == "DaemonSet" and is_memory and workload.template.replicas != 1:
        return no_figure  # One template serves every node, so one node's room says nothing.
    request = now.request or (holdings[0].request if not ran else 0) or 0
    new = max(round_down(max(0, room)), request)
    if not (normal or 0) < new < held:
        return no_figure
    fix = held_back = None
    if name:
        if not request and normal and trials.can_schedule(workload, round_up(normal)):
            request = min(round_up(normal), new)
        above = max(normal or 0, request - 1, new // 4)
        fix, held_back = fixes.largest(trials.evidence, pods[-1], name, resource, Ask(request, new), above)
        if not fix or not (admitted := fix.new(field)):
            return replace(no_figure, held_back=held_back)
        new = admitted
    changes = trials.changes(pods, name, field, new)
    has_room = all(holding.room is not None and new <= holding.room for holding in holdings)
    effect = _contains(trials, problem, changes) if has_room else "unknown"
    return Advice(Step.CAP_CULPRIT, culprit, field, now.limit, new, effect, fix, None, held_back, normal)


def limit_culprit(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    holdings = list(dict.fromkeys(blame.holding for blame in problem.blames.values() if blame.holding))
    if not problem.pods:
        yield Advice(Step.CAP_CULPRIT, problem.culprit, MEMORY_LIMIT)
    elif problem.blame.resource is Resource.INODES:
        yield Advice(Step.WRITE_FEWER_FILES, problem.culprit)
    elif problem.blame.resource is Resource.PIDS:
        new = max(_FEWEST_PIDS, 1 << (int(_bound(holdings)).bit_length() - 1))
        effect = _contains(trials, problem, Changes({PIDS_LIMIT: str(new)}))
        yield Advice(Step.CAP_PIDS, problem.culprit, PIDS_LIMIT, None, new, effect)
    else:
        yield _cap(trials, problem, holdings)


def request_alone(trials: Trials, problem: RootCause) -> RequestAlone | None:
    """Return who would go instead if the culprit only asked for what it took."""
    pods = problem.pods
    evicted = [harm for harm in problem.harms if isinstance(harm, EvictionVerdict) and harm.pod in pods[-1:]]
    if problem.blame.resource is not Resource.MEMORY or not evicted or not (held := problem.facts.held_bytes):
        return None
    changes = trials.changes(pods, problem.culprit.container, MEMORY_REQUEST, round_up(held))
    effect = trials.replays(evicted[-1:], changes)[0].side_effect
    return RequestAlone(effect.pod) if isinstance(effect, Displaced) else None


def limit_host(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    yield Advice(Step.LIMIT_HOST, problem.culprit)
    if problem.blame.resource is Resource.MEMORY and (shortage := problem.blame.shortage):
        key, held = "systemReserved.memory", problem.facts.held_bytes or 0
        # Reserving most of a node would leave pods nothing.
        new = round_up(held) if 0 < 2 * round_up(held) <= (shortage.capacity or 0) else None
        yield Advice(Step.RESERVE, Party("setting", key), key, None, new)


def raise_requests(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    """Let the scheduler know what an evicted workload really uses, by the largest of its replicas."""
    uses: dict[Party, list[tuple[EvictionVerdict, Use]]] = defaultdict(list)
    for harm in trials.evictions_of({workload_party(harm.pod) for harm in problem.harms}):
        if harm.cause is Cause.MEMORY_PRESSURE and harm.pod.name:
            # A pod's own request outranks those of its containers.
            for use in harm.uses if all(use.container for use in harm.uses) else ():
                if use.container and use.usage_bytes > use.request_bytes:
                    uses[workload_party(harm.pod, use.container)].append((harm, use))
    for target, seen in sorted(uses.items(), key=lambda item: -sum(use.usage_bytes for _, use in item[1]))[:2]:
        verdicts, (last, use) = [verdict for verdict, _ in seen], seen[-1]
        pods, new = (
            [verdict.pod for verdict in verdicts],
            round_up(_REQUEST_HEADROOM * max(use.usage_bytes for _, use in seen)),
        )
        workload = trials.evidence.workloads.of(last.pod)
        now = workload.ask(target.container, "memory")
        new, old = min(new, now.limit or new), now.request or use.request_bytes
        changes = trials.changes(pods, target.container, MEMORY_REQUEST, new)
        displaces = any(isinstance(replay.side_effect, Displaced) for replay in trials.replays(verdicts, changes))
        # A pod that surges waits for a node with room, and the old one runs on meanwhile.
        may_wait = workload.strategy == "surge" and new <= (trials.allocatable(pods) or new)
        if new <= old or displaces or not (may_wait or trials.can_schedule(workload, new - old)):
            continue
        fix = fixes.tried(trials.evidence, last.pod, target.container, "memory", Ask(new, now.limit))
        if isinstance(fix, Fix):
            yield Advice(Step.RAISE_REQUEST, target, MEMORY_REQUEST, old or None, new, fix=fix)
