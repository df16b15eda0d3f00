"""What a problem's samples and revisions show, in words."""

from forensics.advice.actions import Advice, Step
from forensics.evidence.moments import utc
from forensics.history.queries import HOUR_MS, SECOND_MS, Shape
from forensics.history.rollouts import RevisionChange, TemplateField
from forensics.narration import patches
from forensics.narration.delivery import operator_remark, rolling_out, undone_by
from forensics.narration.history import rate, roughly
from forensics.narration.parties import container_of, party_name
from forensics.narration.shell import shell
from forensics.problems.root_causes import RootCause
from forensics.replays.past import Growth
from parsers.records.objects import Heap
from parsers.values.quantities import usual_spelling
from reports.spelling import count, size

_GIB = 1 << 30
_NAMES = {TemplateField.LIMIT: "limit", TemplateField.REQUEST: "request", TemplateField.HEAP: "heap ceiling"}
_PROFILERS = {
    "jvm": "jcmd PID GC.class_histogram",
    "node": "--heapsnapshot-signal",
    "go": "pprof's heap profile",
    "dotnet": "dotnet-gcdump",
}


def heap_text(heap: Heap) -> str:
    return usual_spelling(heap.limit_bytes) if heap.limit_bytes else f"{heap.percent or 0:g}%"


def _difference(difference: RevisionChange) -> str:
    setting, old, new = difference
    if setting is TemplateField.INVOCATION:
        return "other arguments or variables"
    if setting is TemplateField.IMAGE:
        (was, _, was_name), (now, _, now_name) = str(old).rpartition("/"), str(new).rpartition("/")
        if was != now:
            return f"image {old} to {new}"
        name, _, _ = was_name.partition(":")
        return f"image {was_name} to {now_name.removeprefix(f'{name}:')}"
    values = (
        heap_text(value) if isinstance(value, Heap) else usual_spelling(int(value)) if value else "none"
        for value in (old, new)
    )
    return f"{_NAMES[setting]} {' to '.join(values)}"


def since_rollout(problem: RootCause) -> str:
    """Return the end of a title, which may be empty."""
    if not (regression := problem.memory_history.regression):
        return ""
    number = regression.rollout.to_number
    return f" since revision {number}" if number else " since a rollout"


def _lifetime_ms(problem: RootCause) -> float:
    sampled = (history.life.until_ms - history.first_ms for history in problem.memory_history.runs)
    return (problem.facts.lifetime_seconds or 0) * SECOND_MS or max(sampled, default=0)


def growth_rate(problem: RootCause) -> str:
    return rate(problem.facts.growth_bytes_per_hour or 0, _lifetime_ms(problem))


def rollout_story(problem: RootCause) -> str:
    memory_history, parts = problem.memory_history, []
    if regression := memory_history.regression:
        rollout = regression.rollout
        before = f"Revision {rollout.from_number}" if rollout.from_number else "The revision before"
        after = f"revision {rollout.to_number}" if rollout.to_number else "a rollout"
        ran = f"held level at {size(regression.level_bytes)}" if regression.level_bytes else "ran without this"
        when = f" at {time[:10]} {time[11:16]} UTC" if (time := utc(rollout.after.created)) else ""
        changed = f" ({', '.join(map(_difference, rollout.differences))})" if rollout.differences else ""
        parts.append(
            f"It began with {after}{when}{changed}. {before} {ran} for {roughly(regression.ran_s * SECOND_MS)}."
        )
    if memory_history.is_replaced and memory_history.newest:
        number = memory_history.newest.number
        parts.append(f"{f'Revision {number}' if number else 'A newer revision'} has been rolled out since.")
    return " ".join(parts)


def shape_story(problem: RootCause) -> str:
    """Say what the samples show of the runs before the kills. It is empty where they show no pattern."""
    memory_history, facts = problem.memory_history, problem.facts
    decisive, kills = len(memory_history.decisive), len(problem.harms)
    runs = "" if decisive == kills else f" (sampled before {decisive} of the {kills} kills)"
    level = size(facts.level_bytes or 0)
    if memory_history.shape is Shape.GROWTH:
        limit = f" to its {size(facts.limit_bytes)} limit" if facts.limit_bytes else ""
        within = f", in about {roughly(facts.lifetime_seconds * SECOND_MS)}" if facts.lifetime_seconds else ""
        return f"It grew {growth_rate(problem)}{limit}{within}{runs}: a leak, or a cache without a bound."
    if memory_history.shape is Shape.SPIKE:
        return f"It held level at {level}{runs}, then took the rest too fast for the samples to follow."
    if memory_history.shape is Shape.TIGHT:
        pods = len({history.life.pod.name for history in (*memory_history.decisive, *memory_history.replicas)})
        most = f" in the highest of {count(pods, 'pod')}" if pods > 1 else ""
        share = f", {(facts.level_bytes or 0) / facts.limit_bytes:.0%} of its limit" if facts.limit_bytes else ""
        return f"It held level at {level}{most}{share}, so a little more was too much. It was not growing."
    return ""


def growth_story(problem: RootCause, growth: Growth) -> str:
    grower = growth.grower
    who = "It" if grower.pod or problem.culprit.name else "Memory outside pods"
    if len(grower.container_bytes) > 1:
        who = f"Its {len(grower.container_bytes)} pods there"
    others = (
        "no other holder grew"
        if grower.others_grew_bytes < grower.to_bytes // 100
        else f"all else grew by {size(grower.others_grew_bytes)}"
    )
    remainder = " That is the node's use less its pods'." if grower.is_remainder else ""
    last = " last" if len({blame.growth.moment for blame in problem.blames.values() if blame.growth}) > 1 else ""
    return (
        f"{who} grew from {size(grower.from_bytes)} to {size(grower.to_bytes)} in the"
        f" {roughly(grower.to_ms - grower.from_ms)} before the node{last} ran short, while {others}.{remainder}"
    )


def time_bought(problem: RootCause, more_bytes: int) -> float:
    return more_bytes / (problem.facts.growth_bytes_per_hour or 1) * HOUR_MS


def lasts(problem: RootCause, more_bytes: int) -> str:
    lifetime_ms, bought_ms = (problem.facts.lifetime_seconds or 0) * SECOND_MS, time_bought(problem, more_bytes)
    if not lifetime_ms:
        return f"it would last about {roughly(bought_ms)} longer"
    return f"it would last about {roughly(lifetime_ms + bought_ms)} instead of {roughly(lifetime_ms)}"


def _roll_back(advice: Advice, problem: RootCause) -> tuple[str, str | None]:
    revision = f"revision {advice.new}" if advice.new else "the revision before"
    text = f"Roll {party_name(advice.target)} back to {revision}, which ran without this."
    if not (workload := advice.workload):
        return text, None
    if workload.operator:
        return f"{text} {operator_remark(workload)}", None
    to = t" --to-revision={advice.new}" if advice.new else t""
    undo = shell(t"{patches.kubectl(workload)} rollout undo {patches.target(workload)}{to}")
    # "The revision before" is another one after the next rollout.
    guard = None if advice.new else patches.still_has_image(workload, problem.culprit.container)
    command, remark = rolling_out(workload, f"{guard} && {undo}" if guard else undo)
    return " ".join(filter(None, (text, remark, undone_by(workload)))), command


def _find_leak(advice: Advice, problem: RootCause) -> str:
    container = problem.container
    tool = f" ({_PROFILERS[container.heap.runtime]})" if container and container.heap else ""
    text = f"Find what {container_of(advice.target)} keeps: compare heap profiles{tool} from early and late in a run."
    if problem.blame.shortage:
        return text
    return f"{text} No limit is enough: each extra GiB buys about {roughly(time_bought(problem, _GIB))}."


def history_step(advice: Advice, problem: RootCause) -> tuple[str, str | None]:
    """Return the sentence of a step that rests on history, and any command but a patch."""
    who, old, new = container_of(advice.target), usual_spelling(advice.old or 0), usual_spelling(advice.new or 0)
    match advice.step:
        case Step.ROLL_BACK:
            return _roll_back(advice, problem)
        case Step.FIND_LEAK:
            return _find_leak(advice, problem), None
        case Step.BUY_TIME:
            more = lasts(problem, (advice.new or 0) - (advice.old or 0))
            return f"To buy time, raise the memory limit of {who} from {old} to {new}: {more}.", None
        case Step.RESTORE_LIMIT:
            return f"Raise the memory limit of {who} from {old} to {new}, as the revision before had.", None
    peak = size(problem.facts.peak_bytes or 0)
    return (
        f"Raise the memory limit of {who} from {old} to {new}, which leaves headroom over the {peak} that it reached.",
        None,
    )
