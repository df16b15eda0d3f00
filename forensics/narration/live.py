"""What `why` says beyond the analysis: what it checked, and what a baseline already holds."""

from typing import NamedTuple

from reports.spelling import count, listed


class Checked(NamedTuple):
    """What was looked at. `pods` is None where they could not be listed."""

    scope: list[str]
    pods: int | None
    has_events: bool
    logged_nodes: list[str]
    unlogged_nodes: list[str]
    history: str | None
    unowned_nodes: list[str]  # Where something befell a pod that nothing names.
    log_store: str | None
    records: bool


class PodsNow(NamedTuple):
    target: str
    exists: bool
    ready: int
    live: int
    ended: int
    restarts: int
    waiting: list[str]


class NodeNow(NamedTuple):
    target: str
    exists: bool
    is_ready: bool | None
    pressures: list[str]


def describe_state(state: PodsNow | NodeNow) -> str:
    match state:
        case NodeNow(target, True, is_ready, pressures):
            ready = {True: "is Ready", False: "is not Ready", None: "reports no state"}[is_ready]
            return f"Now: {target} {ready}{f', with {listed(pressures)}' if pressures else ''}."
        case PodsNow(target, True, ready, live, ended, restarts, waiting):
            if target.startswith("pod/"):
                pods = "has ended" if ended else "is ready" if ready else "is not ready"
            else:
                pods = f"has {ready:,} of {count(live, 'pod')} ready{f' and {ended:,} ended' if ended else ''}"
            remarks = [*waiting, *([count(restarts, "restart")] if restarts else [])]
            return f"Now: {target} {pods}{f' ({", ".join(remarks)})' if remarks else ''}."
    return f"Now: {state.target} is gone."


def nothing_found(checked: Checked, unexplained: str | None, *, is_filtered: bool) -> str:
    """Return the headline of a live answer without findings. It is an all-clear only if nothing is unexplained."""
    seen = {
        f"the status of {count(checked.pods or 0, 'pod')}": checked.pods is not None,
        "the events of the last hour or so": checked.has_events,
        f"the logs of {listed(checked.logged_nodes or [''])}": checked.logged_nodes,
        f"history from {checked.history}": checked.history,
        checked.log_store: checked.log_store,
        "what `record` saved": checked.records,
    }
    unseen = {
        "pod statuses": checked.pods is None,
        "some or all events": not checked.has_events,
        f"the kernel's log of {listed(checked.unlogged_nodes or [''])}": checked.unlogged_nodes,
        "history, so pods deleted earlier may not show": not (checked.history or checked.records),
    }
    scope = f"{listed(checked.scope)}{' within the filters' if is_filtered else ''}"
    said = [
        f"Not settled for {scope}: {unexplained}." if unexplained else f"No OOM kill or eviction is shown for {scope}."
    ]
    for label, parts in (("Checked", seen), ("Not checked", unseen)):
        if shown := [what for what, applies in parts.items() if what and applies]:
            said.append(f"{label}: {'; '.join(shown)}.")
    if checked.unowned_nodes:
        node = checked.unowned_nodes[0]
        said.append(f"On {node} something befell a pod that nothing names: see `kube-inquest why node/{node}`.")
    return " ".join(said)


def about_others(findings: int, nodes: list[str]) -> str:
    how = f": ask about node/{nodes[0]} to see {'it' if findings == 1 else 'them'}" if nodes else ""
    return f"The evidence also holds {count(findings, 'finding')} outside this scope{how}."


def nothing_new(known: int) -> str:
    return f"Nothing is new: the baseline already holds {count(known, 'problem')}, and none has recurred."


def known_problems(known: int) -> str:
    return f"The baseline hides {count(known, 'problem')}."


def history_source(store: str) -> str:
    return f"History was read from {store}."


def log_source(store: str) -> str:
    return f"{store} was asked for what the cluster no longer has. --no-log-store asks no store."
