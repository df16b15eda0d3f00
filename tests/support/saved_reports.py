"""Reports that the renderers' tests share."""

import random
from datetime import UTC, datetime, timedelta
from functools import cache

from msgspec.structs import replace

from reports.document import load_report, to_json
from support import DEMO, objects, run

MONDAY = datetime(2026, 3, 9, tzinfo=UTC)
WEEK_S = 7 * 86_400


def evicted_pod(number, workload, node, seconds, used_mib):
    namespace, name = workload.split("/")
    time = (MONDAY + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
    return objects.pod(
        f"{name}-{objects.HASH}-{number:05x}",
        kind="Deployment",
        node=node,
        containers=[objects.container(limit=None, request="256Mi")],
        status=objects.evicted(used_mib, 256, time=time),
        metadata={
            "namespace": namespace,
            "uid": f"{random.Random(number).getrandbits(32):08x}-0000-4000-8000-{number:012x}",
            "ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-{objects.HASH}", "controller": True}],
        },
    )


def fleet(evictions, nodes=30):
    """Return a week of evictions: 60% rising, 20% steady, 10% over by Wednesday and 10% new on Saturday."""
    timings = {
        "ci/runner": (0.6, lambda part: part**0.5),
        "data/etl": (0.2, lambda part: part),
        "shop/search": (0.1, lambda part: part * 0.3),
        "ml/trainer": (0.1, lambda part: 0.8 + part * 0.2),
    }
    items = []
    for workload, (share, timing) in timings.items():
        its = round(evictions * share)
        for at in range(its):
            seconds = int(timing((at + 0.5) / its) * WEEK_S)
            items.append(evicted_pod(len(items), workload, f"node-{len(items) % nodes}", seconds, 3000 + at % 500))
    return objects.listing(*items, *(objects.node(f"node-{at}", "8Gi") for at in range(nodes + 5)))


@cache
def saved_fleet(evictions, nodes=30):
    return run("analyze", "-", "-o", "json", stdin=fleet(evictions, nodes)).stdout_bytes


def one_problem_each(count):
    """Return a saved report in which so many workloads each had the demo's OOM kill."""
    report = load_report(run("analyze", DEMO, "-o", "json").stdout)
    kill = next(finding for finding in report.findings if finding.kind == "oom_kill")
    problem = next(problem for problem in report.problems if kill.id in problem.findings)
    chance = random.Random(1)
    findings = [
        replace(
            kill,
            id=f"oom-{chance.getrandbits(48):012x}",
            pod=f"report-{chance.getrandbits(40):010x}",
            workload=f"Job/report-{at}",
            node=f"worker-{at % 300}",
            time=(MONDAY + timedelta(seconds=at * 37)).strftime("%Y-%m-%dT%H:%M:%S.000000Z"),
        )
        for at in range(count)
    ]
    problems = [replace(problem, id=f"problem-{finding.id[:3:-1]}", findings=[finding.id]) for finding in findings]
    return to_json(replace(report, findings=findings, problems=problems, incidents=[]))
