"""Statuses and kubelet messages as other programs quote them. The expected findings are model-labelled."""

import json

ID, OTHER_ID = "ab" * 32, "cd" * 32
UID = "5d0c6a1e-7b52-4c39-9e14-3f8a2b6c9d70"
LOW = "The node was low on resource: memory. Container app was using 300Mi, which exceeds its request of 64Mi."
OOM = {"kind": "oom_kill", "cause": "undetermined"}
EVICTED = {"kind": "eviction", "cause": "memory_pressure", "usage_bytes": 300 << 20}


def spark(executor, reason="OOMKilled", brief=""):
    return f"""\
25/03/04 10:00:0{executor} ERROR TaskSchedulerImpl: Lost executor {executor} on 10.0.0.{executor}:
The executor with id {executor} exited with exit code 137(SIGKILL, possible container OOM).
{brief}
The API gave the following container statuses:

\t container name: proxy
\t container image: registry.example/proxy:1
\t container state: terminated
\t exit code: 0
\t termination reason: Completed

\t container name: spark-kubernetes-executor
\t container image: registry.example/spark:3
\t container state: terminated
\t container started at: 2025-03-04T09:00:0{executor}Z
\t container finished at: 2025-03-04T09:59:5{executor}Z
\t exit code: 137
\t termination reason: {reason}
"""


PYTHON = f"""\
[2025-03-04, 10:00:05 UTC] {{taskinstance.py:1}} ERROR - Task failed with exception
airflow.exceptions.AirflowException: Pod load-k2x returned a failure.
remote_pod: {{'api_version': 'v1',
 'metadata': {{'labels': {{'name': 'decoy'}},
              'name': 'load-k2x',
              'namespace': 'etl',
              'uid': '{UID}'}},
 'spec': {{'containers': [{{'name': 'base'}}, {{'name': 'xcom'}}],
          'node_name': 'n1'}},
 'status': {{'container_statuses': [{{'container_id': 'containerd://{ID}',
                                    'last_state': {{'running': None, 'terminated': None}},
                                    'name': 'base',
                                    'state': {{'running': None,
                                              'terminated': {{'container_id': 'containerd://{ID}',
                                                             'exit_code': 137,
                                                             'finished_at': datetime.datetime(2025, 3, 4, 10, 0, tzinfo=tzlocal()),
                                                             'message': None,
                                                             'reason': 'OOMKilled',
                                                             'started_at': datetime.datetime(2025, 3, 4, 9, 0, 7, tzinfo=tzlocal())}}}}}},
                                   {{'name': 'xcom',
                                    'state': {{'terminated': {{'exit_code': 0, 'reason': 'Completed'}}}}}}]}}}}
"""
QUOTED = {
    "gitlab": (
        "ERROR: Job failed (system failure): Error in container helper: exit code: 137, reason: 'OOMKilled'\n",
        [OOM | {"container": "helper", "exit_code": 137, "pod": None}],
    ),
    "gitlab wrapped by mail": (
        '> ERROR: Job failed (system failure): pod\n> "ci/runner-a1-concurrent-0" is disrupted: reason\n'
        '> "PreemptionByScheduler", message "default-scheduler: preempting to accommodate a higher priority pod"\n',
        [{"cause": "preemption", "namespace": "ci", "pod": "runner-a1-concurrent-0"}],
    ),
    "jenkins container": (
        "ci/build-7-x4k2p Container maven was terminated (Exit Code: 137, Reason: OOMKilled)\n\n"
        "- jnlp -- running\n- maven -- terminated (137)\n",
        [OOM | {"namespace": "ci", "pod": "build-7-x4k2p", "container": "maven", "exit_code": 137}],
    ),
    "jenkins pod": (
        f"ci/build-7-x4k2p Pod just failed (Reason: Evicted, Message: {LOW} )\n\tPod [Failed][Evicted] {LOW}\n",
        [EVICTED | {"namespace": "ci", "pod": "build-7-x4k2p"}],
    ),
    "jenkins reasons": (
        "Created Pod: kubernetes ci/build-7-x4k2p\n\tContainer [maven] terminated [OOMKilled] No message\n",
        [OOM | {"container": "maven", "pod": "build-7-x4k2p"}],
    ),
    "github runner controller": (
        '2025-03-04T10:00:00Z\tINFO\tEphemeralRunner\tPod set the termination phase\t{"pod": "runner-x4k2p", '
        f'"namespace": "arc", "reason": "Evicted", "message": "{LOW}"}}\n',
        [EVICTED | {"pod": "runner-x4k2p", "namespace": "arc", "time": {"has": "2025-03-04T10:00:00"}}],
    ),
    "logrus twice": (
        f'time="2025-03-04T10:00:00Z" level=info msg="Pod failed: {LOW}" namespace=etl pod=load-k2x\n'
        f'time="2025-03-04T10:00:01Z" level=info msg="node changed" namespace=etl new.message="{LOW}"\n',
        [EVICTED | {"namespace": "etl", "pod": "load-k2x", "time": {"has": "2025-03-04T10:00:00"}}],
    ),
    "logrus escapes": (
        'time="2025-03-04T10:00:00Z" level=info msg="failed: Usage of EmptyDir volume \\"tmp\\" exceeds the limit'
        ' \\"1Gi\\". " pod=load-k2x\n',
        [{"cause": "emptydir_limit", "pod": "load-k2x", "limit_bytes": 1 << 30}],
    ),
    "argo as json": (
        '{"level":"info","msg":"Pod failed: main: OOMKilled (exit code 137)","namespace":"etl","pod":"load-k2x",'
        '"time":"2025-03-04T10:00:00Z"}\n',
        [OOM | {"namespace": "etl", "pod": "load-k2x", "container": "main", "exit_code": 137}],
    ),
    "tekton": (
        'task build has failed: "step-compile" exited with code 137: OOMKilled; for logs run: kubectl -n ci logs'
        " build-pod -c step-compile\n",
        [OOM | {"namespace": "ci", "pod": "build-pod", "container": "step-compile", "exit_code": 137}],
    ),
    "flink, two pods": (
        "".join(
            f"2025-03-04 10:00:0{n},000 WARN  ActiveResourceManager [] - Worker tm-1-{n} is terminated. Diagnostics:"
            " Pod terminated, container termination statuses: [proxy(exitCode=0, reason=Completed, message=null),"
            f" main(exitCode=137, reason={reason}, message=null)], pod status: Failed(reason=null, message=null)\n"
            for n, reason in ((1, "OOMKilled"), (1, "OOMKilled"), (2, "Error"))
        ),
        [OOM | {"pod": "tm-1-1", "container": "main", "exit_code": 137}, {"kind": "kill", "pod": "tm-1-2"}],
    ),
    "spark, two executors": (
        spark(1) + spark(1) + spark(2),
        [
            OOM | {"container": "spark-kubernetes-executor", "exit_code": 137, "time": {"has": f"09:59:5{n}"}}
            for n in (1, 2)
        ],
    ),
    "spark, evicted": (
        spark(
            1, "Error", f"The API gave the following brief reason: Evicted\nThe API gave the following message: {LOW}"
        ),
        [EVICTED],
    ),
    "python": (
        PYTHON,
        [
            OOM
            | {"namespace": "etl", "pod": "load-k2x", "pod_uid": UID, "node": "n1", "container": "base"}
            | {"container_id": ID, "exit_code": 137, "time": {"has": "2025-03-04T10:00:00"}}
        ],
    ),
    "java": (
        "2025-03-04 10:00:00 INFO Watcher - pod load-k2x changed: [ContainerStatus(name=proxy, state=ContainerState("
        f"running=null)), ContainerStatus(containerID=docker://{OTHER_ID}, lastState=ContainerState(running=null,"
        f" terminated=ContainerStateTerminated(containerID=docker://{ID}, exitCode=137,"
        " finishedAt=2025-03-04T09:59:00Z, message=null, reason=OOMKilled, additionalProperties={}), waiting=null),"
        " name=base, ready=true)]\n",
        [OOM | {"pod": "load-k2x", "container": "base", "container_id": ID, "time": {"has": "09:59:00"}}],
    ),
    "go": (
        'Mar  4 10:00:00.000: INFO: pod "load-k2x" failed with status: {Phase:Failed ContainerStatuses:[{Name:base'
        " State:{Waiting:nil Running:nil Terminated:&ContainerStateTerminated{ExitCode:137,Signal:0,Reason:OOMKilled,"
        f"Message:,FinishedAt:2025-03-04 09:59:00 +0000 UTC,ContainerID:containerd://{ID},}}}} Ready:false}}]}}\n",
        [OOM | {"pod": "load-k2x", "container": "base", "container_id": ID, "exit_code": 137}],
    ),
    "a store's row names its writer too": (
        json.dumps(
            {
                "timestamp": "2025-03-04T10:00:00Z",
                "pod_name": "controller-0",
                "log": f'level=info msg="Pod failed: {LOW}" pod=load-k2x',
            }
        )
        + "\n",
        [EVICTED | {"pod": "load-k2x"}],
    ),
    "the entry before is another pod's": (
        "2025-03-04T10:00:00Z INFO started pod=web-0\n"
        "2025-03-04T10:00:01Z ERROR container app terminated, reason: OOMKilled\n",
        [OOM | {"pod": None, "container": "app"}],
    ),
    "a test framework's events, grepped": (
        "7:  I0304 10:05:00.000000 9 dump.go:53] At 2025-03-04 10:00:00 +0000 UTC - event for web-0: {kubelet n1} Pulled\n"
        "8:  I0304 10:05:00.000000 9 dump.go:53] At 2025-03-04 10:00:09 +0000 UTC - event for load-k2x: {kubelet n2}"
        f" Evicted: {LOW}\n",
        [EVICTED | {"pod": "load-k2x", "node": "n2", "time": {"has": "2025-03-04T10:00:09"}}],
    ),
    "keys among words": (
        "ERROR: job failed pod=web-0 container app ended with reason: OOMKilled\n",
        [OOM | {"pod": "web-0"}],
    ),
    "argo's table": (
        "STEP       TEMPLATE  DURATION  MESSAGE\n ✖ load    load      9s        main: OOMKilled (exit code 137)\n",
        [OOM | {"container": "main", "exit_code": 137}],
    ),
    "a workflow": (
        json.dumps(
            {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": "Workflow",
                "metadata": {"name": "load", "namespace": "etl"},
                "status": {
                    "message": "OOMKilled (exit code 137)",
                    "nodes": {
                        "load": {"name": "load", "type": "Retry", "message": "OOMKilled (exit code 137)"},
                        "load-1": {"type": "Pod", "message": "OOMKilled (exit code 137)", "hostNodeName": "n1"},
                        "load-2": {"type": "Pod", "message": "OOMKilled (exit code 137)", "hostNodeName": "n2"},
                        "load-3": {"type": "Pod", "message": LOW},
                    },
                },
            },
            indent=2,
        ),
        [OOM | {"node": "n1", "exit_code": 137, "container": None}, OOM | {"node": "n2"}, EVICTED],
    ),
    "a task run": (
        "apiVersion: tekton.dev/v1\nkind: TaskRun\nmetadata:\n  name: build\n  namespace: ci\nstatus:\n  conditions:\n"
        "  - message: '\"step-compile\" exited with code 137: OOMKilled'\n    reason: Failed\n  podName: build-pod\n"
        "  steps:\n  - container: step-compile\n    name: compile\n    terminated:\n      exitCode: 137\n"
        '      finishedAt: "2025-03-04T09:59:00Z"\n      reason: OOMKilled\n',
        [OOM | {"namespace": "ci", "pod": "build-pod", "container": "step-compile", "time": {"has": "09:59:00"}}],
    ),
    "part of a task run": (
        "  podName: build-pod\n  steps:\n  - container: step-compile\n    name: compile\n    terminated:\n"
        "      exitCode: 137\n      message: hunter2\n      reason: OOMKilled\n",
        [OOM | {"pod": "build-pod", "container": "step-compile", "exit_code": 137}],
    ),
    "an alert": (
        "[FIRING:1] Container api in pod shop/api-0 has been OOMKilled 3 times in the last 10 minutes.\n",
        [OOM | {"namespace": "shop", "pod": "api-0", "container": "api"}],
    ),
    "airflow's stamps part its entries": (
        f"[2025-03-04, 10:00:00 UTC] {{pod.py:9}} ERROR - Pod Event: Evicted - {LOW}\n"
        "[2025-03-04, 10:00:01 UTC] {pod.py:9} INFO - Creating pod: load-next\n",
        [EVICTED | {"pod": None, "time": {"has": "2025-03-04T10:00:00"}}],
    ),
    "spark's driver": (
        "25/03/04 10:00:00 INFO LoggingPodStatusWatcherImpl: State changed, new state:\n\t pod name: load-driver\n"
        + "\t labels: a -> b\n" * 15
        + "\t\t container name: driver\n\t\t exit code: 137\n\t\t termination reason: OOMKilled\n",
        [OOM | {"pod": "load-driver", "container": "driver"}],
    ),
    "java's official client": (
        "class V1ContainerStatus {\n    lastState: class V1ContainerState {\n"
        "        terminated: class V1ContainerStateTerminated {\n            exitCode: 137\n"
        "            reason: OOMKilled\n        }\n    }\n    name: app\n    restartCount: 2\n}\n",
        [OOM | {"pod": None, "container": "app", "restart_count": 2}],
    ),
    "a workflow's name is no pod's": (
        f"Name:            load\nNamespace:       etl\nServiceAccount:  default\nStatus:          Failed\nMessage:         {LOW}\n",
        [EVICTED | {"pod": None}],
    ),
    "scheduled row": (
        "Events:\n  Normal   Scheduled  3m  default-scheduler  Successfully assigned etl/load-k2x to n1\n"
        f"  Warning  Evicted    2m  kubelet            {LOW}\n",
        [EVICTED | {"namespace": "etl", "pod": "load-k2x", "node": "n1"}],
    ),
    "scheduled row last": (
        f"Events:\n  Warning  Evicted    2m  kubelet            {LOW}\n"
        "  Normal   Scheduled  3m  default-scheduler  Successfully assigned etl/load-k2x to n1\n",
        [EVICTED | {"namespace": "etl", "pod": "load-k2x", "node": "n1"}],
    ),
    "folded yaml": (
        "status:\n  phase: Failed\n  message: >-\n    The node was low on resource: memory. Container app was using\n"
        "    300Mi, which exceeds its request of 64Mi.\n  reason: Evicted\n",
        [EVICTED],
    ),
}
