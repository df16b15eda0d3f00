"""A fix as a patch, as YAML, and as a command that fails rather than overwrite what has changed since."""

import json
from collections.abc import Iterator, Sequence
from string.templatelib import Template
from typing import Any

from forensics.advice.fixes import Edit, Fix, Route
from forensics.evidence.workloads import Workload
from forensics.narration.shell import shell
from parsers.records.objects import Spelling
from parsers.values.quantities import usual_spelling

Json = dict[str, Any]

_TEMPLATE = ("spec", "template", "spec")
_POD_SPEC_IN = {"Pod": ("spec",), "CronJob": ("spec", "jobTemplate", *_TEMPLATE)}
# The API server refuses these in a new pod, or they would tie it to the old one's node.
_NOT_COPIED: Json = {
    "metadata": dict.fromkeys(("resourceVersion", "uid")),
    "spec": dict.fromkeys(("nodeName", "ephemeralContainers")),
}
_SNIPPET_CHARS = 68  # What a terminal has left beside the indent.
_compact = json.JSONEncoder(separators=(",", ":")).encode


def _root(workload: Workload) -> tuple[str, ...]:
    return _POD_SPEC_IN.get(workload.kind, _TEMPLATE)


def _resources(fix: Fix, holder: str) -> Json:
    resources: Json = {}
    for edit in fix.edits:
        if edit.holder == holder:
            part, _, name = edit.field.partition(".")
            resources.setdefault(part, {})[name] = usual_spelling(edit.new)
    return resources


def _containers_key(workload: Workload, name: str | None) -> str:
    container = workload.container(name)
    return "initContainers" if container and container.role != "regular" else "containers"


def _pod_spec(fix: Fix) -> Json:
    spec: Json = {"resources": resources} if (resources := _resources(fix, "pod")) else {}
    if resources := _resources(fix, "container"):
        spec[_containers_key(fix.workload, fix.container)] = [{"name": fix.container, "resources": resources}]
    if fix.volume:
        spec["volumes"] = [{"name": fix.volume.name, "emptyDir": {"sizeLimit": usual_spelling(fix.edits[0].new)}}]
    return spec


def _flow(value: Json) -> str:
    return str(value).replace("'", "")


def _yaml(key: str, value: Json) -> str:
    if len(line := f"{key}: {_flow(value)}") <= _SNIPPET_CHARS:
        return line
    return "\n".join([f"{key}:", *(f"  {part}: {_flow(inner)}" for part, inner in value.items())])


def snippet(fix: Fix) -> str:
    spec = _pod_spec(fix)
    lines = [_yaml("resources", spec.pop("resources"))] if "resources" in spec else []
    for key, (item,) in spec.items():
        (_, name), (part, value) = item.items()
        if len(spec) == 1 and not lines:  # The sentence names the container or the volume.
            return _yaml(part, value)
        lines += (f"{key}:", f"- name: {json.dumps(name)}", f"  {part}: {_flow(value)}")
    return "\n".join(lines)


def patch(fix: Fix) -> Json:
    """Return the strategic merge patch."""
    nested = _pod_spec(fix)
    for key in reversed(_root(fix.workload)):
        nested = {key: nested}
    return nested


def _container_path(workload: Workload, name: str | None) -> str:
    key = _containers_key(workload, name)
    alike = [own.name for own in workload.template.containers if _containers_key(workload, own.name) == key]
    return f"/{'/'.join(_root(workload))}/{key}/{alike.index(name) if name in alike else 0}"


def _test(path: str, value: str | None) -> Json:
    return {"op": "test", "path": path, "value": value}


def _place(fix: Fix, edit: Edit) -> tuple[str, Sequence[Spelling]]:
    """Return an edit's JSON pointer, and how the server spells the amounts there."""
    workload, root = fix.workload, f"/{'/'.join(_root(fix.workload))}"
    if edit.holder == "volume" and fix.volume:
        return f"{root}/volumes/{fix.volume.position}/emptyDir/sizeLimit", fix.volume.spellings
    field = edit.field.replace(".", "/")
    if edit.holder == "pod":
        return f"{root}/resources/{field}", workload.template.spellings
    container = workload.container(fix.container)
    return f"{_container_path(workload, fix.container)}/resources/{field}", container.spellings if container else ()


def _tests(fix: Fix, edits: list[Edit]) -> Iterator[Json]:
    workload = fix.workload
    if any(edit.holder == "container" for edit in edits):
        yield _test(f"{_container_path(workload, fix.container)}/name", fix.container)
    if fix.volume:
        yield _test(f"/{'/'.join(_root(workload))}/volumes/{fix.volume.position}/name", fix.volume.name)
    container = workload.container(fix.container)
    for edit in edits:
        path, spellings = _place(fix, edit)
        if edit.is_sure and edit.old is not None:
            written = (spelling.text for spelling in spellings if spelling.field == edit.field)
            yield _test(path, next(written, usual_spelling(edit.old)))
        elif edit.field.startswith("limits.") and edit.holder == "container":
            # A test of null passes for a missing key, but not for a missing map above it.
            yield _test(path if container and container.has_limits else path.rpartition("/")[0], None)


def kubectl(workload: Workload) -> Template:
    return t"kubectl -n {workload.namespace or 'NAMESPACE'}"


def target(workload: Workload) -> str:
    return f"{workload.kind.lower()}/{workload.name}"


def still_has_image(workload: Workload, name: str | None) -> str | None:
    """Return a command that changes nothing, and fails if the container's image is another by now."""
    if not (container := workload.container(name)) or not container.image:
        return None
    tests = _compact([_test(f"{_container_path(workload, name)}/image", container.image)])
    return shell(t"{kubectl(workload)} patch {target(workload)} --type=json -p {tests}")


def copy_name(workload: Workload) -> str:
    return f"{(workload.name or '')[:61]}-2"


def _copy(fix: Fix) -> str:
    workload = fix.workload
    body = {"metadata": _NOT_COPIED["metadata"] | {"name": copy_name(workload)}}
    body["spec"] = _NOT_COPIED["spec"] | _pod_spec(fix)
    return shell(
        t"{kubectl(workload)} get {target(workload)} -o json | kubectl patch --local -f - -p {_compact(body)} -o json"
        t" | kubectl create -f -"
    )


def command(fix: Fix) -> str | None:
    if fix.route is Route.COPY:
        return _copy(fix)
    if fix.route not in (Route.TEMPLATE, Route.RESIZE):
        return None
    patching = t"{kubectl(fix.workload)} patch {target(fix.workload)}"
    in_place = t" --subresource=resize" if fix.route is Route.RESIZE else t""
    edits = [edit for edit in fix.edits if edit.old != edit.new or not edit.is_sure]
    tests = list(_tests(fix, edits))
    if all(edit.is_sure and edit.old is not None for edit in edits):
        changes = ({"op": "replace", "path": _place(fix, edit)[0], "value": usual_spelling(edit.new)} for edit in edits)
        return shell(t"{patching}{in_place} --type=json -p {_compact([*tests, *changes])}")
    # A JSON patch cannot add to a map that may be missing, so it only tests.
    return shell(t"{patching} --type=json -p {_compact(tests)} && {patching}{in_place} -p {_compact(patch(fix))}")
