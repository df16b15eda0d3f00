"""Where a change belongs, and what else it takes to reach the pods."""

from typing import Any, NamedTuple

from forensics.advice.fixes import MEMORY_LIMIT, MEMORY_REQUEST, Fix, Route
from forensics.evidence.workloads import Workload, injector
from forensics.mechanisms.admission import Violation
from forensics.narration import patches
from forensics.narration.shell import shell
from parsers.values.quantities import usual_spelling
from reports.spelling import listed, qualified

# Each injector's name, and its annotations for the request and the limit.
_ANNOTATIONS = {
    "istio": ("Istio", "sidecar.istio.io/proxyMemory", "sidecar.istio.io/proxyMemoryLimit"),
    "linkerd": ("Linkerd", "config.linkerd.io/proxy-memory-request", "config.linkerd.io/proxy-memory-limit"),
    "vault": ("Vault", "vault.hashicorp.com/agent-requests-mem", "vault.hashicorp.com/agent-limits-mem"),
    "dapr": ("Dapr", "dapr.io/sidecar-memory-request", "dapr.io/sidecar-memory-limit"),
    "consul": (
        "Consul",
        "consul.hashicorp.com/sidecar-proxy-memory-request",
        "consul.hashicorp.com/sidecar-proxy-memory-limit",
    ),
}
_GUARD = "The command changes nothing if someone has changed this since"


class Delivery(NamedTuple):
    remark: str
    snippet: str
    patch: dict[str, Any] | None = None
    command: str | None = None
    command_note: str | None = None


def refusal(violation: Violation) -> str:
    """Return a clause on why the API server would not admit a pod."""
    rule, amount, bound, name, is_per_pod = violation
    asked, most, unit = usual_spelling(int(amount)), usual_spelling(int(bound)), "pod" if is_per_pod else "container"
    match rule:
        case "request_over_limit":
            return f"its request {asked} would exceed its limit {most}"
        case "request_over_pod":
            return f"its containers' requests, {asked}, would exceed the pod's {most}"
        case "limit_over_pod":
            return f"its limit {asked} would exceed the pod's {most}"
        case "max":
            return f"LimitRange {name} allows a {unit} at most {most}"
        case "min":
            return f"LimitRange {name} makes a {unit} request at least {most}"
        case "ratio":
            return f"LimitRange {name} allows a {unit} a limit of at most {bound:g} times its request"
        case "quota":
            return f"ResourceQuota {name} allows {most} in all, and the rollout would need {asked}"


def undone_by(workload: Workload) -> str:
    """Say where a change must also go so that it lasts. It is empty where nothing is shown to manage the workload."""
    marks = workload.template
    name = f" {marks.manager_name}" if marks.manager_name else ""
    chart = f" (chart {marks.chart})" if marks.chart else ""
    match marks.managed_by:
        case "helm":
            return f"The Helm release{name}{chart} manages it, so put this in its values too, or an upgrade undoes it."
        case "argocd":
            return f"The Argo CD application{name}{chart} manages it, so commit this there too, or a sync undoes it."
        case "flux":
            return f"Flux's Kustomization{name} manages it, so commit this to its source too, or a sync undoes it."
        case "flux-helm":
            return f"Flux's HelmRelease{name}{chart} manages it, so put this in its values too, or Flux undoes it."
        case None:
            return ""


def operator_remark(workload: Workload) -> str:
    kind, _, name = (workload.operator or "").partition("/")
    return (
        f"{kind} {qualified(workload.namespace, name)} controls this {workload.kind}, and its operator would undo a"
        f" patch. Make the change in that {kind} resource."
    )


def stuck_pods(workload: Workload) -> list[str]:
    """Return the pods that are down, and that their controller will not replace by itself."""
    if workload.strategy not in ("ordered", "on_delete"):
        return []
    return sorted(pod.name for pod in workload.live_pods if pod.name and pod.snapshots[-1].is_down)


def deleting(workload: Workload, pods: list[str]) -> str:
    return " ".join([shell(t"{patches.kubectl(workload)} delete pod"), *(shell(t"{pod}") for pod in pods)])


def rolling_out(workload: Workload, command: str) -> tuple[str, str]:
    """Return a command that also takes a new template to the pods where it can, and what is left to say."""
    stuck, kind = stuck_pods(workload), workload.kind
    command = f"{command} && {deleting(workload, stuck)}" if stuck else command
    deletes = f"delete {listed(stuck)} after the patch, as the command does. The {kind} creates it again"
    match workload.strategy:
        case "ordered" if stuck:
            return command, f"A StatefulSet does not replace a pod that is not Ready, so {deletes}."
        case "ordered":
            return command, "If the rollout waits for a pod that is not Ready, delete that pod."
        case "on_delete":
            rest = f"Of those that are down, {deletes}." if stuck else "Delete them one at a time."
            return command, f"Its pods change only when they are deleted. {rest}"
        case "partitioned":
            return command, "Pods below the partition of its updateStrategy keep what they have until that is lowered."
        case "paused":
            resume = shell(t"{patches.kubectl(workload)} rollout resume {patches.target(workload)}")
            return command, f"It is paused, so no pod changes until `{resume}`."
        case _:
            return command, "It applies from the next Job on." if kind == "CronJob" else ""


def _request_remark(fix: Fix) -> str:
    request = next((edit for edit in fix.edits if edit.field.startswith("requests.")), None)
    limit = next((edit for edit in fix.edits if edit.field.startswith("limits.") and edit.old != edit.new), None)
    if not request or not limit:
        return ""
    was = fix.workload.ask(fix.container, "memory" if request.field == MEMORY_REQUEST else "ephemeral-storage").request
    was = (was if request.holder == "container" else request.old or limit.old) or 0
    is_guaranteed, new = fix.workload.newest.shown.qos_class == "Guaranteed", usual_spelling(request.new)
    if not (own := fix.workload.container(fix.container)) or not (own.has_spec or was):
        return f"Its request of {new} is written out, or the limit would become the request too."
    if request.new != was:
        stays = ", so the pod stays Guaranteed" if is_guaranteed and request.new == limit.new else ""
        return f"Its request becomes {new}{stays}."
    if is_guaranteed and request.field == MEMORY_REQUEST:
        return f"Its request stays {new}, since no node has more to reserve, so the pod becomes Burstable."
    if request.old is None or not request.is_sure:
        return f"Its request of {new} is written out, or the limit would become the request too."
    return ""


def _injected(fix: Fix) -> Delivery:
    known, said = _ANNOTATIONS.get(injector(fix.container) or ""), f"adds {fix.container} to each pod"
    amounts = fix.new(MEMORY_REQUEST), fix.new(MEMORY_LIMIT)
    if not known or not any(amounts):
        return Delivery(f"A webhook {said}, so the template cannot be patched. Set it there.", patches.snippet(fix))
    name, *keys = known
    lines = (f"{key}: {usual_spelling(amount)}" for key, amount in zip(keys, amounts, strict=True) if amount)
    cpu = " Set proxyCPU and proxyCPULimit too, since one such annotation drops all the defaults."
    return Delivery(f"{name} {said}, so annotate the pod template.{cpu if name == 'Istio' else ''}", "\n".join(lines))


def _routed(fix: Fix) -> Delivery:
    workload, snippet = fix.workload, patches.snippet(fix)
    patch, command = patches.patch(fix), patches.command(fix) or ""
    match fix.route:
        case Route.TEMPLATE:
            command, remark = rolling_out(workload, command)
            # Where old pods go first, a template whose pods are refused leaves none.
            if workload.are_constraints_shown or workload.template.strategy == "surge":
                return Delivery(remark, snippet, patch, command, f"{_GUARD}.")
            has_none = shell(t"{patches.kubectl(workload)} get limitrange,resourcequota -o name | (! grep .)")
            note = f"{_GUARD}, or if the namespace has a LimitRange or quota: `kube-inquest why` reads those."
            return Delivery(remark, snippet, patch, f"{has_none} && {command}", note)
        case Route.RESIZE:
            needs = "" if fix.is_version_shown else ", which needs Kubernetes 1.33 or later"
            # The kubelet raises the pod's own cgroup only along with a running container's (kubernetes#138760).
            remark = (
                "Nothing owns this pod, so change its manifest too. A kubelet may not apply a resize that comes while"
                " the container is down: if the kills go on, create the pod again from that manifest."
            )
            return Delivery(remark, snippet, patch, command, f"This resizes the pod in place{needs}.")
        case Route.COPY:
            note = f"The pod has ended, so this starts a copy, {patches.copy_name(workload)}, and deletes nothing."
            return Delivery("", snippet, patch, command, note)
        case Route.RECREATE:
            why = "is gone" if workload.pods[-1].is_gone else "cannot be resized"
            remark = f"Nothing owns this pod and it {why}, so change its manifest and create it again."
            return Delivery(remark, snippet, patch)
        case Route.STATIC:
            remark = "It is a static pod, so change its manifest on the node, usually in /etc/kubernetes/manifests."
            return Delivery(remark, snippet)
        case Route.JOB:
            return Delivery("A Job's template cannot be changed, so set it before you create the next.", snippet, patch)
        case Route.CUSTOM:
            return Delivery(f"Set it in the pod template of {workload.kind} {workload.name}.", snippet)
        case Route.OPERATOR:
            return Delivery(operator_remark(workload), snippet)
        case Route.INJECTOR:
            return _injected(fix)
        case Route.VPA:
            name = workload.newest.shown.vpa_name
            remark = f"VerticalPodAutoscaler {name} sets its resources, so use minAllowed and maxAllowed there."
            return Delivery(remark, snippet)
        case Route.UNKNOWN_OWNER:
            return Delivery("Set it in whatever creates this pod; the evidence does not show its owner.", snippet)
        case Route.UNNAMED:
            return Delivery("", snippet)


def delivery(fix: Fix) -> Delivery:
    routed = _routed(fix)
    is_in_the_pod = fix.route not in (Route.INJECTOR, Route.VPA)
    remarks = _request_remark(fix) if is_in_the_pod else "", routed.remark, undone_by(fix.workload)
    return routed._replace(remark=" ".join(filter(None, remarks)))
