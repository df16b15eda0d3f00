"""Years, zones, uptimes and ages."""

import pytest
from support import analyze, findings_in

KILL = "Out of memory: Killed process {} (java) total-vm:400000kB, anon-rss:100000kB, file-rss:4kB\n"
EVENT = (
    "LAST SEEN  TYPE  REASON  OBJECT  MESSAGE\n5m2s  Warning  Evicted  pod/web  The node was low on resource: memory.\n"
)


def kills(*stamps):
    return "".join(f"{stamp} n1 kernel: {KILL.format(pid)}" for pid, stamp in enumerate(stamps, 1))


def times(text, *arguments):
    return [
        finding["time"] and finding["time"][:19]
        for finding in sorted(findings_in(text, *arguments), key=lambda finding: finding.get("victim_pid", 0))
    ]


def test_without_year_or_zone_there_is_no_time_and_a_note_says_so():
    report = analyze("-", stdin=kills("Mar 14 18:26:53"))
    assert [report["findings"][0][key] for key in ("time", "time_earliest", "time_as_written")] == [
        None,
        None,
        "Mar 14 18:26:53",
    ]
    assert "--year and --timezone" in report["notes"][0]


def test_an_unknown_zone_bounds_the_time():
    (finding,) = findings_in(kills("Mar 14 18:26:53"), "--year", "2026")
    assert (finding["time"], finding["time_earliest"][:16], finding["time_latest"][:16]) == (
        None,
        "2026-03-14T04:26",
        "2026-03-15T06:26",
    )


@pytest.mark.parametrize("zone", ["Asia/Seoul", "+09:00", "+0900", "UTC+9", "KST"])
def test_zone_spellings(zone):
    assert times(kills("Mar 14 18:26:53"), "--year", "2026", "--timezone", zone) == ["2026-03-14T09:26:53"]


def test_new_year():
    assert times(kills("Dec 31 23:59:00", "Jan 01 00:01:00"), "--year", "2025", "--timezone", "UTC") == [
        "2025-12-31T23:59:00",
        "2026-01-01T00:01:00",
    ]


def test_leap_day():
    assert times(kills("Feb 29 10:00:00"), "--year", "2028", "--timezone", "UTC") == ["2028-02-29T10:00:00"]


def test_daylight_saving_by_a_named_zone():
    assert times(kills("Mar 29 01:30:00", "Mar 29 03:30:00"), "--year", "2026", "--timezone", "Europe/Berlin") == [
        "2026-03-29T00:30:00",
        "2026-03-29T01:30:00",
    ]


def test_daylight_saving_by_the_runtimes_own_stamps():
    runtime = 'Mar 29 {0} n1 containerd[5]: time="2026-03-29T{0}.000000000{1}" level=info msg="shim disconnected"\n'
    text = (
        runtime.format("01:29:00", "+01:00")
        + kills("Mar 29 01:30:00", "Mar 29 03:30:00")
        + runtime.format("03:31:00", "+02:00")
    )
    assert times(text) == ["2026-03-29T00:30:00", "2026-03-29T01:30:00"]


def test_uptime_is_placed_only_within_its_own_boot():
    clock = "[    1.000000] rtc_cmos 00:05: setting system clock to 2026-03-14T09:00:00 UTC (1773478800)\n"
    reboot = "[    0.000000] Linux version 6.1.0 (builder)\n"
    assert times(f"{clock}[  101.000000] {KILL.format(1)}{reboot}[  150.000000] {KILL.format(2)}") == [
        "2026-03-14T09:01:40",
        None,
    ]


def test_ages_need_the_collection_time():
    assert times(EVENT) == [None]
    assert times(EVENT, "--collected-at", "2026-03-14 18:05:02 +09:00") == ["2026-03-14T09:00:00"]


def test_evidence_from_long_ago_lends_no_year():
    old = 'time="2020-09-01T10:00:00.000000000Z" level=info msg="shim disconnected"\n'
    assert findings_in(old + kills("Mar 14 18:26:53"))[0]["time_earliest"] is None
