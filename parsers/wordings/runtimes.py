"""The wordings of containerd, CRI-O and Docker."""

import re

from parsers.records.common import Channel, Kind
from parsers.wordings.wording import ID, NAME, UID, Fields, Wording, spoken_by

_ID = "ab" * 32
_UID = "dd007523-0afb-4c32-ad06-ea0fb515e0e9"
_IMAGE = r'"(?P<image>[^"\s]+)"'


def _exit(fields: Fields) -> None:
    if fields.pop("task_id") != fields["container_id"]:  # An exec, such as a probe.
        fields["kind"] = Kind.ROUTINE
    if fields.pop("whole", None):
        fields.setdefault("exit_code", 0)  # Protobuf text leaves a zero out.


def _removal(fields: Fields) -> None:
    outcomes = {"returns successfully": Kind.IMAGE_REMOVAL_DONE, "failed": Kind.IMAGE_REMOVAL_FAILED}
    fields["kind"] = outcomes.get(fields.pop("outcome", ""), Kind.IMAGE_REMOVAL_REQUESTED)


def _configuration(fields: Fields) -> None:
    """Keep two facts of a line that also holds registry credentials."""
    config = fields.pop("config", "")
    sandbox, driver = (
        re.search(r"SandboxImage:([\w./:@-]+)", config),
        re.search(r"Options:map\[[^\]]*SystemdCgroup:(\w+)", config),
    )
    fields.update(
        sandbox_image=sandbox and sandbox[1],
        cgroup_driver=driver and ("systemd" if driver[1] == "true" else "cgroupfs"),
    )
    fields["span"] = "cri plugin with config"


RUNTIMES = spoken_by(
    Channel.RUNTIME,
    Wording(
        Kind.LINK,
        "returns sandbox id",
        rf'RunPodSandbox for (?:&PodSandboxMetadata\{{Name:|name:")(?P<pod>{NAME})(?:,Uid:|" +uid:")(?P<pod_uid>{UID})'
        rf'(?:,Namespace:|" +namespace:")(?P<namespace>{NAME}).{{0,40}}? returns sandbox id "(?P<sandbox_id>{ID})"',
        f"RunPodSandbox for &PodSandboxMetadata{{Name:web,Uid:{_UID},Namespace:shop,Attempt:0,}} returns sandbox"
        f' id "{_ID}"',
        {"pod": "web", "pod_uid": _UID, "sandbox_id": _ID, "namespace": "shop"},
        repeats=True,
    ),
    Wording(
        Kind.LINK,
        "returns container id",
        rf'CreateContainer within sandbox "(?P<sandbox_id>{ID})" for (?:&ContainerMetadata\{{Name:|name:")'
        rf'(?P<container>{NAME}).{{0,40}}? returns container id "(?P<container_id>{ID})"',
        f'CreateContainer within sandbox "{_ID}" for name:"app" returns container id "{_ID}"',
        {"container": "app", "container_id": _ID, "sandbox_id": _ID},
        repeats=True,
    ),
    Wording(  # All that tells a sandbox from a container, where its start is not in the log.
        Kind.LINK,
        "StopPodSandbox for ",
        rf'StopPodSandbox for "(?P<sandbox_id>{ID})"',
        f'StopPodSandbox for "{_ID}"',
        {"sandbox_id": _ID},
        repeats=True,
    ),
    Wording(  # CRI-O.
        Kind.LINK,
        "Created container ",
        rf"Created container (?P<container_id>{ID}): (?P<namespace>{NAME})/(?P<pod>{NAME})/(?P<container>{NAME})",
        f"Created container {_ID}: shop/web/app",
        {"pod": "web", "container": "app", "container_id": _ID, "namespace": "shop"},
        repeats=True,
    ),
    Wording(
        Kind.OOM_NOTIFIED,
        "TaskOOM event",
        rf'TaskOOM event (?:&TaskOOM\{{ContainerID:|container_id:")(?P<container_id>{ID})',
        f'TaskOOM event container_id:"{_ID}"',
        {"container_id": _ID},
    ),
    Wording(
        Kind.OOM_NOTIFIED,
        "<ninfo>: OOM",
        rf"conmon (?P<container_id>{ID}) <ninfo>: OOM (?:event )?received",
        f"conmon {_ID[:20]} <ninfo>: OOM received",
        {"container_id": _ID[:20]},
    ),
    *(
        Wording(
            Kind.CONTAINER_ENDED,
            needle,
            r"[Ee]xit event (?:in podsandbox handler )?"
            rf'(?:&TaskExit\{{ContainerID:|container_id:")(?P<container_id>{ID})'
            r'(?:,ID:|" +id:")(?P<task_id>[\w-]+)(?:,Pid:|" +pid:)(?P<pid>\d+)[ ,]+'
            r"(?:(?:ExitStatus|exit_status):(?P<exit_code>\d+)[ ,]+)?(?P<whole>ExitedAt|exited_at)?",
            f'{needle} container_id:"{_ID}" id:"{_ID}" pid:536 exited_at:{{seconds:1798864958}}',
            {"container_id": _ID, "pid": 536, "exit_code": 0},
            repeats=True,
            finish=_exit,
        )
        for needle in ("exit event", "TaskExit event")
    ),
    Wording(
        Kind.CONTAINER_STOPPING,
        "with timeout ",
        rf'StopContainer for "(?P<container_id>{ID})" with timeout (?P<grace_s>\d+) ',
        f'StopContainer for "{_ID}" with timeout 30 (s)',
        {"grace_s": 30, "container_id": _ID},
        repeats=True,
    ),
    Wording(
        Kind.CONTAINER_FORCED,
        "Kill container ",
        rf'Kill container "(?P<container_id>{ID})"',
        f'Kill container "{_ID}"',
        {"container_id": _ID},
    ),
    Wording(  # Docker.
        Kind.CONTAINER_FORCED,
        "failed to exit within",
        rf"Container (?:(?P<container_id>{ID}) )?failed to exit within .{{1,20}} of signal \d+ - using the force",
        f"Container {_ID} failed to exit within 30 seconds of signal 15 - using the force",
        {"container_id": _ID},
    ),
    Wording(
        Kind.IMAGE_NAMED,
        "returns image reference",
        rf'PullImage "(?P<image_name>[^"\s]+)" returns image reference {_IMAGE}',
        'PullImage "shop/web:1" returns image reference "sha256:9f2c"',
        {"image": "sha256:9f2c", "image_name": "shop/web:1"},
        repeats=True,
    ),
    Wording(
        Kind.IMAGE_NAMED,
        "with image id",
        rf'Pulled image "[^"]+" with image id {_IMAGE}, repo tag "(?P<image_name>[^"\s]*)"(?:.{{0,500}}?size "'
        r'(?P<size_bytes>\d+)")?',
        'Pulled image "web" with image id "sha256:9f2c", repo tag "shop/web:1", repo digest "", size "4096" in 1s',
        {"image_name": "shop/web:1", "size_bytes": 4096, "image": "sha256:9f2c"},
        repeats=True,
    ),
    Wording(
        Kind.RUNTIME_CONFIGURED,
        "cri plugin with config",
        r"cri plugin with config (?P<config>.*)",
        "Start cri plugin with config {Options:map[SystemdCgroup:true] SandboxImage:registry.example/pause:3.9"
        " SystemdCgroup:false}",
        {"sandbox_image": "registry.example/pause:3.9", "cgroup_driver": "systemd"},
        per_process=True,
        finish=_configuration,
    ),
    Wording(
        Kind.IMAGE_REMOVAL_REQUESTED,
        "RemoveImage ",
        rf"RemoveImage {_IMAGE}(?: (?P<outcome>returns successfully|failed))?(?! from)",
        'RemoveImage "sha256:9f2c" returns successfully',
        {"kind": Kind.IMAGE_REMOVAL_DONE, "image": "sha256:9f2c"},
        finish=_removal,
    ),
    Wording(
        Kind.IMAGE_REFERENCE_DELETED,
        "ImageDelete event",
        r'ImageDelete event (?:&ImageDelete\{Name:|name:")(?P<image>[^",\s]+)[",]',
        "ImageDelete event &ImageDelete{Name:shop/web:1,XXX_unrecognized:[],}",
        {"image": "shop/web:1"},
    ),
    Wording(  # Docker.
        Kind.IMAGE_REMOVAL_FAILED,
        "Handler for DELETE ",
        r"Handler for DELETE (?:/v[\d.]+)?/images/(?P<image>[^\s?]+)\S* returned error",
        "Handler for DELETE /v1.26/images/sha256:9f2c returned error: conflict",
        {"image": "sha256:9f2c"},
    ),
)
