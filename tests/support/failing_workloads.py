"""Random failing workloads on a real API server and controller manager. The test plays the kubelet."""

import random
from contextlib import suppress
from copy import deepcopy

from support.objects import MIB

APPS = "/apis/apps/v1"
SHAPES = {
    "rolling": ("Deployment", {}),
    "recreate": ("Deployment", {"strategy": {"type": "Recreate"}}),
    "ordered": ("StatefulSet", {"serviceName": "web"}),
    "parallel": ("StatefulSet", {"serviceName": "web", "podManagementPolicy": "Parallel"}),
    "daemon": ("DaemonSet", {}),
    "on-delete": ("DaemonSet", {"updateStrategy": {"type": "OnDelete"}}),
    "replicas": ("ReplicaSet", {}),
    "cron": ("CronJob", {}),
    "bare": ("Pod", {}),
}
_HOG = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90000Ki. Container app was using 3000Mi, request is 0, has larger consumption of memory."
_EVICTIONS = {
    "hog": _HOG,
    "storage": 'Container app exceeded its local ephemeral storage limit "1Gi". ',
    "empty-dir": 'Usage of EmptyDir volume "scratch" exceeds the limit "500M". ',
}


def _resources(chance, failure, has_default):
    limit = chance.choice(["256Mi", "256M", "268435456", "0.25Gi"])
    if failure == "hog":
        return deepcopy(chance.choice([{}, {"requests": {"memory": "64Mi"}}, {"limits": {"cpu": "1"}}]))
    forms = [
        {"limits": {"memory": limit}, "requests": {"memory": "128Mi"}},
        {"limits": {"memory": limit}},
        {"limits": {"memory": limit, "cpu": "100m"}},
        {"limits": {"memory": limit}, "requests": {"cpu": "10m"}},
    ]
    resources = chance.choice(forms + [{}, {"limits": {"cpu": "1"}}] * has_default)
    if failure == "storage" or (failure == "empty-dir" and chance.random() < 0.5):
        resources.setdefault("limits", {})["ephemeral-storage"] = "1Gi"
    return resources


class FailingWorkload:
    def __init__(self, cluster, seed):
        chance = self.chance = random.Random(seed)
        self.cluster, self.namespace = cluster, f"seed-{seed}"
        self.shape = list(SHAPES)[seed % len(SHAPES)]
        self.kind, extra = SHAPES[self.shape]
        self.failure = chance.choice(["oom"] * 5 + list(_EVICTIONS))
        is_bounded = self.failure != "hog" and chance.random() < 0.5
        self.bounds = self._bounds() if is_bounded else []
        self.quota = chance.choice([None, None, "800Mi", "1100Mi", "8Gi"]) if is_bounded else None
        self.later = chance.choice([None] * 4 + ["before", "after"]) if self.kind != "Pod" else None
        self.shows_templates = self.later == "before" or chance.random() < 0.6
        self.replicas = chance.choice([1, 2]) if self.shape in ("rolling", "recreate", "parallel", "replicas") else 1
        self.is_debugged = self.kind == "Pod" and chance.random() < 0.5
        app = {
            "name": "app",
            "image": "registry.example/app:1",
            "resources": _resources(chance, self.failure, is_bounded),
        }
        small = {"image": "registry.example/side:1", "resources": {"limits": {"memory": "64Mi", "cpu": "10m"}}}
        spec = {"nodeName": "node-a", "terminationGracePeriodSeconds": 0, "containers": [app]}
        spec["volumes"] = [{"name": "other", "emptyDir": {}}, {"name": "scratch", "emptyDir": {"sizeLimit": "500M"}}]
        match chance.choice(["alone", "alone", "second", "beside-a-sidecar", "is-a-sidecar", "pod-level"]):
            case "second":
                spec["containers"].insert(0, small | {"name": "proxy"})
            case "beside-a-sidecar":
                spec["initContainers"] = [small | {"name": "proxy", "restartPolicy": "Always"}]
            case "is-a-sidecar" if self.failure == "oom":
                spec["initContainers"], spec["containers"] = (
                    [app | {"restartPolicy": "Always"}],
                    [small | {"name": "main"}],
                )
            case "pod-level" if self.failure == "oom" and not is_bounded:
                spec["resources"] = {"limits": {"memory": "300Mi"}}
                app["resources"] = chance.choice([app["resources"], {}])
        self.spec, self._extra = spec, extra

    def _bounds(self):
        container = {"type": "Container", "default": {"memory": "256Mi"}, "defaultRequest": {"memory": "128Mi"}}
        container |= self.chance.choice(
            [
                {},
                {"max": {"memory": "384Mi"}},
                {"max": {"memory": "256Mi"}},
                {"maxLimitRequestRatio": {"memory": "2500m"}},
            ]
        )
        return [container, *self.chance.choice([[], [], [{"type": "Pod", "max": {"memory": "450Mi"}}]])]

    def __repr__(self):
        return f"{self.namespace} {self.shape} {self.failure} later={self.later} {self.bounds} {self.quota} {self.spec}"

    def _path(self, plural, root="/api/v1"):
        return f"{root}/namespaces/{self.namespace}/{plural}"

    @property
    def path(self):
        root = {"Pod": "/api/v1", "CronJob": "/apis/batch/v1"}.get(self.kind, APPS)
        return self._path(f"{self.kind.lower()}s", root)

    def create(self):
        create, named = self.cluster.create, {"metadata": {"name": "web"}}
        create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        if self.bounds:
            create(self._path("limitranges"), named | {"spec": {"limits": self.bounds}})
        if self.quota:
            hard = {"limits.memory": self.quota}
            create(
                self._path("resourcequotas"),
                named | {"spec": {"hard": hard}, "status": {"hard": hard, "used": {"limits.memory": "0"}}},
            )
        labels = {"app": "web"}
        template = {"metadata": {"labels": labels}, "spec": self.spec}
        spec = {"selector": {"matchLabels": labels}, "template": template, **self._extra}
        if self.kind == "CronJob":
            template["spec"] = self.spec | {"restartPolicy": "OnFailure"}
            spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}}
        elif self.kind != "DaemonSet":
            spec["replicas"] = self.replicas
        create(self.path, named | {"spec": self.spec if self.kind == "Pod" else spec})
        self.run_job("web-29384756")
        if self.is_debugged:
            debugger = {"spec": {"ephemeralContainers": [{"name": "debugger", "image": "busybox"}]}}
            self.cluster.request("PATCH", f"{self.path}/web/ephemeralcontainers", debugger)

    def run_job(self, name):
        if self.kind == "CronJob":
            cron = self.cluster.get(f"{self.path}/web")
            owner = {
                "apiVersion": "batch/v1",
                "kind": "CronJob",
                "name": "web",
                "uid": cron["metadata"]["uid"],
                "controller": True,
            }
            job = {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": cron["spec"]["jobTemplate"]["spec"]}
            self.cluster.create(self._path("jobs", "/apis/batch/v1"), job)

    def pods(self):
        return self.cluster.get(self._path("pods"))["items"]

    def live_pods(self):
        return [
            pod
            for pod in self.pods()
            if pod["status"]["phase"] != "Failed" and "deletionTimestamp" not in pod["metadata"]
        ]

    def _report(self, pod, status):
        with suppress(OSError):  # Its controller may have deleted it meanwhile.
            self.cluster.request("PATCH", f"{self._path('pods')}/{pod['metadata']['name']}/status", {"status": status})

    def fail(self):
        """Make every pod fail, and return them as they then stood: some controllers delete an evicted pod at once."""
        failed = []
        for at, pod in enumerate(self.pods()):
            if self.failure == "oom":
                ended = {
                    "reason": "OOMKilled",
                    "exitCode": 137,
                    "startedAt": "2026-03-14T09:00:00Z",
                    "finishedAt": f"2026-03-14T09:3{at}:00Z",
                }
                shown = {
                    "name": "app",
                    "restartCount": 9,
                    "ready": False,
                    "image": "a",
                    "imageID": "",
                    "lastState": {"terminated": ended},
                }
                key = "containerStatuses" if pod["spec"]["containers"][-1]["name"] == "app" else "initContainerStatuses"
                status = {"phase": "Running", key: [shown | {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}
            else:
                status = {"phase": "Failed", "reason": "Evicted", "message": _EVICTIONS[self.failure]}
            self._report(pod, status)
            failed.append(pod | {"kind": "Pod", "status": pod["status"] | status})
        return failed

    def start_new_pods(self):
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2026-03-14T09:00:00Z"}
        for pod in self.live_pods():
            if pod["status"]["phase"] == "Pending":
                self._report(pod, {"phase": "Running", "conditions": [ready]})

    def template(self):
        spec = self.cluster.get(f"{self.path}/web")["spec"]
        return spec if self.kind == "Pod" else spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]

    def change_by_hand(self):
        """Do what a colleague might have: give it far more than the advice would."""
        spec = self.template()
        resources = app_of(spec).setdefault("resources", {})
        limits = spec.get("resources", resources).setdefault("limits", {})
        if self.failure in ("oom", "hog"):
            limits["memory"] = "2Gi" if self.failure == "oom" else "1Gi"
            if "memory" in resources.get("limits", {}):
                resources["limits"]["memory"] = limits["memory"]
        elif self.failure == "storage":
            resources["limits"]["ephemeral-storage"] = "8Gi"
        else:
            spec["volumes"][1]["emptyDir"]["sizeLimit"] = "8Gi"
        patch = {"spec": {"template": {"spec": spec}}}
        self.cluster.request(
            "PATCH", f"{self.path}/web", {"spec": {"jobTemplate": patch}} if self.kind == "CronJob" else patch
        )

    def objects(self):
        """Return what `kubectl get` gives of the workload, its revisions and the namespace's bounds."""
        paths = {self.kind: self.path} if self.kind != "Pod" else {}
        paths |= {"LimitRange": self._path("limitranges"), "ResourceQuota": self._path("resourcequotas")}
        paths |= {kind: self._path(f"{kind.lower()}s", APPS) for kind in ("ReplicaSet", "ControllerRevision")}
        return [
            item | {"kind": kind, "apiVersion": "v1"}
            for kind, path in paths.items()
            for item in self.cluster.get(path)["items"]
        ]


def app_of(spec):
    return next(
        container for container in spec["containers"] + spec.get("initContainers", []) if container["name"] == "app"
    )


def node():
    sizes = {"memory": f"{8192 * MIB}", "pods": "999"}
    return {"kind": "Node", "metadata": {"name": "node-a"}, "status": {"capacity": sizes, "allocatable": sizes}}
