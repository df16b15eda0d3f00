"""Take environment values, arguments and other programs' lines out of what `collect` gathers."""

import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from parsers import settings
from parsers.envelopes import speaker, unwrap
from parsers.records import decode_json

_DROPPED_KEYS = frozenset({
    "command", "args", "httpHeaders", "lifecycle", "volumeAttributes", "flexVolume", "managedFields",
    "staticPodURLHeader",
})  # fmt: skip
_KEPT_ANNOTATIONS = re.compile(r"kubernetes\.io/config\.(?:mirror|hash|source)|starved_resource|offending_\w+")
# When a start or a probe fails, the kubelet and the runtime log the container's spec or its command.
_SPEC = re.compile(
    r"&?(?:v1\.)?Container\{.*|(?<=ExecSync for ).*|\bRegistry:\{.*"
    r'|\b(?:Env|Args|Command|execCommand|cmd|command|cmdline)\\?"?[:= ](?=[\["\\]).*'
    r"|\bcommand '.*|(?<=probeResult=\"failure\" )output=.*|(?<=probeResult=failure )output=.*"
    r"|(?<=FLAG: --storage-driver-password=).*|(?<=FLAG: --manifest-url-header=).*"
    r"|\b(?:argc=\d+ a0|proctitle)=.*"  # Without auditd, the kernel's log takes the audit records of each execve.
)
_POD_AT_THE_END = re.compile(r' pod="[\w./-]+" podUID="?[\w-]+"?$')


def _without_spec(line: str) -> str:
    if not (found := _SPEC.search(line)):
        return line
    pod = _POD_AT_THE_END.search(line.rstrip()[-400:])
    return f"{line[: found.start()]}[dropped]{pod[0] if pod else ''}"


def _stripped(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_stripped(item, key) for item in value]
    if isinstance(value, str):
        return _without_spec(value.partition("\n")[0]) if key in ("message", "note") else value
    if not isinstance(value, dict):
        return value
    if key == "env":
        return {"name": value.get("name")}
    if key == "annotations":  # last-applied-configuration repeats the whole spec.
        return {name: each for name, each in value.items() if _KEPT_ANNOTATIONS.fullmatch(name)}
    if key == "terminated" and "message" in value:  # It is the application's own last output.
        value = value | {"message": "container init was OOM-killed" if "OOM-killed" in str(value["message"]) else ""}
    if value.get("reason") in ("Unhealthy", "FailedPostStartHook", "FailedPreStopHook", "ProbeWarning"):
        value = value | {"message": re.split(r":| \(\[", str(value.get("message")), maxsplit=1)[0] + ":"}
    return {name: _stripped(each, name) for name, each in value.items() if name not in _DROPPED_KEYS}


def api_objects(output: IO[bytes]) -> Iterator[bytes]:
    if (value := decode_json(output.read())) is not None:
        yield msgspec.json.format(msgspec.json.encode(_stripped(value)), indent=1)


def node_lines(output: IO[bytes]) -> Iterator[bytes]:
    """Keep the kernel's, the kubelet's and the runtime's lines, and those that continue a kernel record."""
    is_kernel = False
    for raw in output:
        line = raw.decode(errors="replace").rstrip("\n")
        entry = unwrap(line, 0)
        if entry.format:
            channel = speaker(entry.program, entry.go_file, entry.format)
            is_kernel = channel == "kernel"
        if (entry.format and channel) or is_kernel or line.startswith("-- Boot"):
            yield f"{_without_spec(line)}\n".encode()


def kubelet_config(output: IO[bytes]) -> Iterator[bytes]:
    import yaml_rs

    try:
        config = yaml_rs.loads(output.read().decode(errors="replace"), parse_datetime=False)
    except ValueError:
        return
    if isinstance(config, dict):
        kept = {key: config[key] for key in ("apiVersion", "kind", *settings.SCALARS, *settings.MAPS) if key in config}
        yield msgspec.json.format(msgspec.json.encode(kept))


def kubelet_flags(output: IO[bytes]) -> Iterator[bytes]:
    found = settings.from_flags(output.read().decode(errors="replace"), "", 1)
    yield from (f"--{text}\n".encode() for text in dict.fromkeys(setting.origin.text for setting in found))
