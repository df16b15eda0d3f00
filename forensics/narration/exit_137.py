"""An exit with 137 in words."""

from forensics.narration import missing
from forensics.narration.names import Narrative, container_name
from forensics.verdicts.exit_137 import KillVerdict
from reports.causes import Cause
from reports.spelling import duration, sentence


def describe_exit(verdict: KillVerdict) -> Narrative:
    container = sentence(container_name(verdict))
    grace = "" if verdict.grace_s is None else f"{duration(verdict.grace_s)} "
    if verdict.cause is Cause.UNDETERMINED:
        after = "a failed probe or a restart of its node" if verdict.was_restarted else "a failed probe or a deletion"
        if verdict.was_forced:
            summary = (
                f"{container} was told to stop, and the runtime killed it when its {grace}grace period ran out. Nothing"
                f" shows why it was told to: usually that is {after}. Exit 137 here is no OOM kill."
            )
            return Narrative(summary, [], [missing.pod_events(verdict.pod), *missing.kubelet_log(verdict)])
        summary = (
            f"{container} exited 137, so it got SIGKILL, and nothing shows who sent it. Usually it outlasted its grace"
            f" period after {after}"
        )
        if verdict.kernel_log_is_whole:
            needed = [missing.pod_events(verdict.pod), *missing.kubelet_log(verdict)]
            return Narrative(f"{summary}. The kernel's log covers that moment, and has no OOM kill of it.", [], needed)
        needed = [missing.pod_events(verdict.pod), *missing.kernel_log(verdict)]
        return Narrative(f"{summary}; an OOM kill that the runtime missed also fits.", [], needed)
    if verdict.cause is Cause.GRACE_PERIOD:
        what = f"was told to stop because its pod was deleted, and was killed when its {grace}grace period ran out"
    elif verdict.restart_was_announced:
        what = f"failed its {verdict.probe} probe, and the kubelet killed it when it did not stop on SIGTERM"
    else:
        what = f"failed its {verdict.probe} probe, was told to stop, and was killed when its grace period ran out"
    return Narrative(f"{container} {what}. Exit 137 here is no OOM kill.", [], [])
