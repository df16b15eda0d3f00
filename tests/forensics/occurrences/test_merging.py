"""One occurrence is one finding, and two are two."""

import pytest
from support import LAB, analyze
from support.morning import ID, UID, cycle, ended, event, findings_of, journal, klog, report, web_pod

from forensics.evidence.moments import Moment
from forensics.evidence.nearby import Nearby

OTHER_UID, OTHER_ID = UID.replace("0", "9"), "cd" * 32
EVICTED = '"Eviction manager: pod is evicted successfully" pod="shop/web"'
SYSTEM_OOM = "System OOM encountered, victim process: java, pid: {}"


def dmesg(lines, uptime):
    return "".join(f"[{uptime:12.6f}] {line}\n" for line in lines)


def of_kind(kind, findings):
    return [finding for finding in findings if finding["kind"] == kind]


@pytest.mark.parametrize("overlap", range(6))
@pytest.mark.parametrize("cut", range(2, 9))
@pytest.mark.parametrize("has_uptime", [False, True])
def test_rotation_anywhere_in_a_report_leaves_one_whole_kill(tmp_path, cut, overlap, has_uptime):
    lines = [journal(f"[70.{at:06}] {line}" if has_uptime else line, "kernel") for at, line in enumerate(report())]
    files = {"kern.log.1": "".join(lines[:cut]), "kern.log": "".join(lines[max(0, cut - overlap) :])}
    (kill,) = findings_of(tmp_path, files)
    assert (kill["victim_pid"], kill["trigger_name"], kill["limit_bytes"]) == (500, "java", 100 << 20)
    assert [holder["pid"] for holder in kill["holders"]] == [500, 472]
    assert kill["memory_breakdown"] == {"anon": 99 << 20}


@pytest.mark.parametrize("uptime", [71, 75, 90])
@pytest.mark.parametrize("lines", [report(), report()[-1:]], ids=["whole", "grepped"])
def test_one_pid_in_two_boots_is_two_kills(tmp_path, lines, uptime):
    log = "".join(
        journal(f"[{seconds}.000000] {line}", "kernel", day=day)
        for day, seconds in ((1, 70), (19, uptime))
        for line in lines
    )
    assert len(findings_of(tmp_path, {"kern.log": log})) == 2


def test_one_pid_on_both_sides_of_a_boot_line_is_two_kills(tmp_path):
    boot = dmesg(["Linux version 6.1.0-1 (builder) #1 SMP"], 0)
    assert len(findings_of(tmp_path, {"dmesg": dmesg(report()[-1:], 70) + boot + dmesg(report()[-1:], 80)})) == 2


@pytest.mark.parametrize(
    ("other", "uptime", "kills"),
    [(report(uid=OTHER_UID, container=OTHER_ID), 70, 2), (report()[-1:], 90, 2), (report()[-1:], 70, 1)],
    ids=["another pod", "another moment", "a copy"],
)
def test_one_pid_in_two_nameless_logs(tmp_path, other, uptime, kills):
    assert len(findings_of(tmp_path, {"a/dmesg": dmesg(report(), 70), "b/dmesg": dmesg(other, uptime)})) == kills


def test_a_whole_path_outranks_one_that_was_cut(tmp_path):
    *_, summary, killed = report()
    group = f"Tasks in /kubepods/burstable/pod{UID}/{ID} are going to be killed due to memory.oom.group set"
    cut = summary[: summary.index("task_memcg") + 45]
    notified = journal(
        f'time="2026-03-01T10:00:00Z" level=info msg="TaskOOM event container_id:\\"{ID}\\""', "containerd"
    )
    (kill,) = findings_of(tmp_path, {"dmesg": dmesg([cut, killed, group], 70), "runtime.log": notified})
    assert (kill["pod_uid"], kill["container_id"]) == (UID, ID)


def system_ooms(*pids):
    return {"items": [event("SystemOOM", SYSTEM_OOM.format(pid), node="n1") for pid in pids]}


def test_a_system_oom_and_the_one_status_that_fits_are_one_kill(tmp_path):
    (kill,) = findings_of(tmp_path, {"events.json": system_ooms(7), "pod.json": web_pod(last=ended("OOMKilled"))})
    assert (kill["cause"], kill["basis"], kill["pod"], kill["victim_pid"]) == ("node_memory", "inferred", "web", 7)


def test_on_cgroup_v1_the_victim_of_a_system_oom_is_not_the_container_that_was_flagged_just_before():
    found = analyze(*(LAB / "oom-cgroup-v1" / "input" / name for name in ("pods.json", "events.json")))["findings"]
    assert [finding["pod"] for finding in found if finding["cause"] == "node_memory"] == ["carts"]
    assert [finding["cause"] for finding in found if finding["pod"] in ("carts", "previews")] == [
        "undetermined",
        "node_memory",
    ]


@pytest.mark.parametrize(("age", "process", "kills"), [("21m", "app", 1), ("21m", "java", 2), ("45m", "app", 2)])
def test_a_described_nodes_heartbeat_dates_its_system_oom(tmp_path, age, process, kills):
    beat = "Sun, 01 Mar 2026 10:20:00 +0000"
    described = f"""Name:               n1
Roles:              <none>
Conditions:
  Type             Status  LastHeartbeatTime                 LastTransitionTime                Reason         Message
  ----             ------  -----------------                 ------------------                ------         -------
  Ready            True    {beat}   Sun, 01 Mar 2026 01:00:00 +0000   KubeletReady   ready
Events:
  Type     Reason     Age   From     Message
  ----     ------     ----  ----     -------
  Warning  SystemOOM  {age}   kubelet  {SYSTEM_OOM.format(7).replace("java", process)}
"""
    assert len(findings_of(tmp_path, {"node.txt": described, "pod.json": web_pod(last=ended("OOMKilled"))})) == kills


@pytest.mark.parametrize(
    ("pids", "pods"),
    [
        ([7, 8], [web_pod(last=ended("OOMKilled"))]),
        (
            [7],
            [web_pod(last=ended("OOMKilled")), web_pod("db", OTHER_UID, last=ended("OOMKilled", container=OTHER_ID))],
        ),
        ([7], [web_pod(last=ended("OOMKilled"), node="n2")]),
        ([7], [web_pod(last=ended("OOMKilled", at="10:05:00"))]),
        ([7], [web_pod(last=ended("OOMKilled", code=0))]),
        ([7], [web_pod(last=ended("OOMKilled", at="09:59:52"))]),
        ([7], [web_pod(last=ended("OOMKilled")), web_pod("db", OTHER_UID, last=ended("Error", container=OTHER_ID))]),
        ([7], [web_pod(last=ended("Error"))]),
    ],
    ids=[
        "two events",
        "two statuses",
        "another node",
        "another time",
        "outlived",
        "ended before",
        "a rival",
        "unflagged",
    ],
)
def test_a_system_oom_joins_no_status_that_is_in_doubt(tmp_path, pids, pods):
    found = findings_of(tmp_path, {"events.json": system_ooms(*pids), "pods.json": {"items": pods}})
    assert len(found) == len(pids) + len(pods)
    assert not any(finding["pod"] for finding in found if finding["cause"] == "node_memory")


@pytest.mark.parametrize("kept", range(60, 480, 23))
def test_a_kubelet_log_that_is_rotated_inside_a_line_keeps_one_eviction(tmp_path, kept):
    log = cycle()
    files = {"kubelet.log.1": log[:-kept], "kubelet.log": log[-kept - 170 :]}
    (eviction,) = of_kind("eviction", findings_of(tmp_path, files))
    assert (eviction["pod"], eviction["cause"]) == ("web", "memory_pressure")


@pytest.mark.parametrize("cut_lines", [[3], [4], [3, 4]])
def test_a_line_that_a_pager_cut_before_its_pod_adds_no_eviction(tmp_path, cut_lines):
    lines = [line[:-6] + ">" if at in cut_lines else line for at, line in enumerate(cycle().splitlines())]
    assert [finding["pod"] for finding in of_kind("eviction", findings_of(tmp_path, {"log": "\n".join(lines)}))] == [
        "web"
    ]


def test_overlapping_logs_without_klog_headers_keep_one_eviction_each(tmp_path):
    first, second, third = (journal(EVICTED, at=f"1{hour}:00:00") for hour in range(3))
    assert len(findings_of(tmp_path, {"log.1": first + second, "log": second + third})) == 3


@pytest.mark.parametrize("has_uids", [False, True])
def test_each_eviction_of_one_name_meets_its_own_event(tmp_path, has_uids):
    """More often than any window of recent namesakes holds."""
    times = [f"{at // 20:02}:{at % 20 * 3:02}:00" for at in range(230)]
    low = "The node was low on resource: memory. Threshold quantity: 100Mi, available: {}Ki. "
    events = [
        event("Evicted", low.format(at + 1), at=time, uid=f"{at:08x}{UID[8:]}" if has_uids else None)
        for at, time in enumerate(times)
    ]
    found = findings_of(tmp_path, {"kubelet.log": "".join(map(cycle, times)), "events.json": {"items": events}})
    assert [
        (finding["time"][11:19], finding["available_bytes"], finding["rank"]) for finding in of_kind("eviction", found)
    ] == [(time, (at + 1) << 10, 1) for at, time in enumerate(times)]


@pytest.mark.parametrize(("age", "evictions"), [("45m", 2), ("6m", 1)])
def test_one_name_in_a_table_of_events_is_two_pods_where_figures_and_times_differ(tmp_path, age, evictions):
    row = "{}  Warning  Evicted  pod/web-0  The node was low on resource: memory. Threshold quantity: 100Mi, available: {}Ki.\n"
    assert len(findings_of(tmp_path, {"events.txt": row.format(age, 1) + row.format("5m", 2)})) == evictions


def test_without_a_shared_clock_the_last_logged_eviction_meets_the_last_event(tmp_path):
    log = "".join(line.partition(": ")[2] for hour in "567" for line in cycle(f"0{hour}:00:00").splitlines(True))
    low = "The node was low on resource: memory. Threshold quantity: 100Mi, available: {}Ki. "
    events = [event("Evicted", low.format(at), f"1{at}:00:00", uid=f"{at:08x}{UID[8:]}") for at in (2, 1)]
    found = of_kind("eviction", findings_of(tmp_path, {"kubelet.log": log, "events.json": {"items": events}}))
    lines = {finding.get("available_bytes"): [cited["line"] for cited in finding["evidence"]] for finding in found}
    assert {free: min(filter(None, cited)) for free, cited in lines.items()} == {None: 1, 1 << 10: 6, 2 << 10: 11}


def test_each_deletion_of_one_image_meets_its_own_confirmation(tmp_path):
    times = [f"10:{minute:02}:00" for minute in range(0, 60, 5)]
    removing = f'"Removing image to free bytes" imageID="sha256:{ID}" size=1'
    done = 'time="2026-03-01T{}Z" level=info msg="RemoveImage \\"sha256:{}\\" returns successfully"'
    runtime = "".join(journal(done.format(time, ID), "containerd", at=time) for time in times[::2])
    found = findings_of(tmp_path, {"k.log": "".join(klog(removing, at=time) for time in times), "c.log": runtime})
    assert [finding.get("confirmed") for finding in found] == [True, None] * 6


@pytest.mark.parametrize(
    ("lines", "causes"), [(400, ["gc_threshold"] * 2), (1, ["gc_threshold", "undetermined", "gc_threshold"])]
)
def test_a_runtime_log_that_starts_inside_a_removal_blames_no_other_program(tmp_path, lines, causes):
    capture = LAB / "old-wordings" / "input"
    runtime = (capture / "containerd.log").read_text().splitlines(keepends=True)
    start = next(at for at, line in enumerate(runtime) if "ImageDelete" in line)
    files = {"kubelet.log": (capture / "kubelet.log").read_text(), "containerd.log": "".join(runtime[start:][:lines])}
    assert [finding["cause"] for finding in of_kind("image_deletion", findings_of(tmp_path, files))] == causes


def test_the_index_by_time_misses_nothing_within_reach():
    index = Nearby()
    moments = [Moment("utc", second * 10**6, "", error=second % 7 * 10**7) for second in range(0, 5000, 37)]
    for at, moment in enumerate(moments):
        index.add(at, moment)
    index.add("for ages", Moment("utc", -(10**16), ""), Moment("utc", 10**16, ""))
    index.add("undated", None)
    for moment in moments:
        close = {
            at for at, other in enumerate(moments) if abs(other.at - moment.at) <= 10**8 + other.error + moment.error
        }
        assert close | {"for ages"} <= set(index.near(moment, 100))
        assert len(index.near(moment, 100)) < len(moments) / 3
    assert list(index.beyond_compare(moments[0])) == ["undated"]


OOM_STATUS = "    State:  Terminated\n      Reason:  OOMKilled\n      Exit Code:  137\n"
EVICTED_STATUS = "Status:  Failed\nReason:  Evicted\nMessage:  The node was low on resource: memory.\n"
KILL_LINE = "[123.456789] Memory cgroup out of memory: Killed process 88 (java) total-vm:1028kB, anon-rss:400kB\n"


@pytest.mark.parametrize(
    ("statuses", "rest", "headline"),
    [
        (["OOMKilled", "Running"], OOM_STATUS, "2 problems: up to 2 OOM kills; one that names no pod may"),
        (["OOMKilled"], f"{OOM_STATUS}    Restart Count:  3\n", "2 problems; one that names no pod may be"),
        (["OOMKilled", "OOMKilled"], "", "2 problems: 2 OOM kills."),
        (["Evicted", "Evicted"], EVICTED_STATUS, "3 problems: up to 3 pods evicted; one that names no pod may"),
        (["OOMKilled"], KILL_LINE, "2 problems: up to 2 OOM kills; one that names no pod may be counted twice."),
        (["Evicted"], KILL_LINE, "2 problems: 1 OOM kill and 1 pod evicted."),
    ],
)
def test_a_total_is_exact_only_where_nothing_can_be_counted_twice(statuses, rest, headline):
    table = "".join(f"web-{at}   0/1   {status}   0   4m\n" for at, status in enumerate(statuses))
    assert analyze("-", stdin=f"{table}\n{rest}")["headline"].startswith(headline)
