"""What to do about a full disk, by what filled it."""

from collections.abc import Iterator
from math import ceil

from forensics.advice import shortages
from forensics.advice.actions import Advice, Step
from forensics.advice.trials import Trials
from forensics.problems.root_causes import RootCause
from parsers.values.paths import is_systems
from parsers.values.quantities import quantity
from reports.causes import Resource
from reports.problems import Party

LOG_SIZE, USUAL_LOG_BYTES = "containerLogMaxSize", 10 << 20
_GIB = 1 << 30
_COMFORTABLE = 0.6  # Of a disk, which leaves room for pulls before image GC starts.


def _rotate_logs(trials: Trials, problem: RootCause) -> Advice:
    now = quantity(trials.evidence.settings_at(problem.verdicts[-1].node_id, None).text(LOG_SIZE) or "")
    new = USUAL_LOG_BYTES if not now or now > USUAL_LOG_BYTES else None
    return Advice(Step.FIX_SHARE, problem.culprit, LOG_SIZE if new else None, now, new, share=problem.blame.share)


def for_culprit(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    """An ephemeral-storage limit counts logs, writable layers and emptyDirs, and nothing else."""
    share = problem.blame.share
    what = share.what if share and problem.blame.resource is Resource.DISK else None
    if what == "logs":
        yield _rotate_logs(trials, problem)
    elif what in ("claim", "host_path", "host") or (share and share.what == "host"):
        yield Advice(Step.FIX_SHARE, problem.culprit, share=share)
        return
    if problem.culprit.type == "workload":
        yield from shortages.limit_culprit(trials, problem)
    if what in ("empty_dir", "writable_layer"):
        yield Advice(Step.FIX_SHARE, problem.culprit, share=share)


def for_largest_share(problem: RootCause) -> Iterator[Advice]:
    """Yield the step for a disk without a culprit, where its account shows what most of it is."""
    account = problem.blame.account
    if not account or not account.shares or problem.blame.resource is not Resource.DISK:
        return
    share, node = account.shares[0], Party("host", node=problem.verdicts[-1].node)
    if share.what == "images" or is_systems(share.path or ""):
        used = account.used or sum(share.amount for share in account.shares)
        wanted = max(used / _COMFORTABLE, 1.5 * (account.capacity or 0))
        yield Advice(Step.GROW_DISK, node, None, account.capacity, ceil(wanted / _GIB / 10) * 10 * _GIB)
    elif share.what != "unexplained" and account.has_du:
        yield Advice(Step.FIX_SHARE, node, share=share)
