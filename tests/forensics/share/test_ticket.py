"""A ticket leaks nothing, and gives its recipient the same findings."""

import json
import re
import stat
import zipfile

import pytest
from support import CAPTURES, DEMO, FIXTURES, LAB, analyze, run, verdicts

MARKER = "zqmarker"
EVIDENCE = {
    **CAPTURES,
    "renderings": LAB / "demo" / "alt",
    **{path.stem: path for path in (FIXTURES / "pastes").glob("*.txt")},
}
NAMES = "worker-1 shop batch cart thumbnailer nightly-report db-0 resize postgres registry.example checkout storefront".split()


def ticket(tmp_path, *arguments, name="ticket.zip"):
    result = run("ticket", *arguments, "--output-file", tmp_path / name)
    assert result.exit_code == 0, result.output
    with zipfile.ZipFile(tmp_path / name) as archive:
        return {member: archive.read(member).decode() for member in archive.namelist()}


def everything(members):
    return "\n".join([*members, *members.values()])


@pytest.mark.parametrize("name", sorted(EVIDENCE))
def test_the_recipient_gets_the_same_findings(name, tmp_path):
    members = ticket(tmp_path, EVIDENCE[name])
    again = analyze(tmp_path / "ticket.zip")
    assert verdicts(again, "time", "basis") == verdicts(analyze(EVIDENCE[name]), "time", "basis")
    assert verdicts(again, "id", "summary") == verdicts(json.loads(members["report.json"]), "id", "summary")
    for cited in (citation for finding in again["findings"] for citation in finding["evidence"]):
        assert cited["text"] in members[cited["source"].partition("!")[2]].split("\n")[cited["line"] - 1]


def test_no_real_name_or_identifier_is_left(tmp_path):
    sent = everything(ticket(tmp_path, DEMO))
    real = "".join(path.read_text() for path in DEMO.iterdir())
    identifiers = {match[:8] for match in re.findall(r"[0-9a-f]{64}|[0-9a-f]{8}-[0-9a-f]{4}-", real)}
    assert [name for name in (*NAMES, *identifiers, "10.0.2.15", "forensics/demo") if name in sent] == []
    assert "Killed process 500 (python3)" in sent


def _planted(value, key=""):
    """Put the marker in every string that can take it and stay what it is, and add fields that hold it."""
    if isinstance(value, dict):
        private = {
            "env": [{"name": MARKER, "value": MARKER}],
            "args": [MARKER],
            "annotations": {MARKER: MARKER},
            MARKER: MARKER,
        }
        return {name: _planted(item, name) for name, item in value.items()} | (private if "name" in value else {})
    if isinstance(value, list):
        return [_planted(item, key) for item in value]
    is_structural = (
        key in ("kind", "apiVersion", "type", "status", "name", "namespace", "nodeName", "host", "uid", "memory", "key")
        or "." in key
    )
    if not isinstance(value, str) or is_structural or value in ("OOMKilled", "Evicted") or re.match(r"\d{4}-", value):
        return value
    return f"{value} {MARKER} 192.0.2.77 123456789012"


@pytest.mark.parametrize("options", [[], ["--keep-names"]])
def test_a_marker_in_every_field_and_line_reaches_no_ticket(options, tmp_path):
    (folder := tmp_path / MARKER).mkdir()
    for path in DEMO.iterdir():
        text = path.read_text()
        for name in NAMES if not options else ():
            text = re.sub(rf"\b{name}\b", f"{MARKER}{name}", text)
        if path.suffix == ".json":
            text = json.dumps(_planted(json.loads(text)))
            text = (
                re.sub(rf'("(?:image|imageID|priorityClassName)": "[^" ]*) {MARKER}[^"]*', r"\1", text)
                if options
                else text
            )
        else:
            text = re.sub(r"(?m)(?<=[\"\]])$", f' note="{MARKER} 192.0.2.77"', text).replace(
                "eviction_manager.go:366] ", f"eviction_manager.go:1] {MARKER} "
            )
        (folder / f"{MARKER}-{path.name}").write_text(text)
    members = ticket(tmp_path, folder, *options)
    assert len(json.loads(members["report.json"])["findings"]) == len(analyze(folder)["findings"]) >= 9
    assert not re.findall(f".{{0,40}}(?:{MARKER}|192.0.2.77|123456789012)", everything(members))


def test_the_map_lies_beside_the_zip_for_its_owner_only(tmp_path):
    members = ticket(tmp_path, DEMO)
    assert {"summary.md", "report.html", "report.json", "manifest.json", "evidence/frames.json"} <= set(members)
    assert stat.S_IMODE((tmp_path / "ticket.map.json").stat().st_mode) == 0o600
    assert json.loads((tmp_path / "ticket.map.json").read_text())["names"]["node"] == {"worker-1": "node-1"}


def test_a_follow_up_keeps_the_pseudonyms(tmp_path):
    ticket(tmp_path, DEMO)
    first = json.loads((tmp_path / "ticket.map.json").read_text())["names"]
    assert (
        "node-2"
        in ticket(tmp_path, CAPTURES["evictions"], "--map", tmp_path / "ticket.map.json", name="second.zip")[
            "summary.md"
        ]
    )
    ticket(tmp_path, CAPTURES["old-wordings"])
    for name in ("second.map.json", "ticket.map.json"):
        later = json.loads((tmp_path / name).read_text())["names"]
        assert all(first[kind].items() <= later[kind].items() for kind in first)


def test_keep_names_and_redact(tmp_path):
    sent = everything(ticket(tmp_path, DEMO, "--keep-names", "--redact", "thumb|Debian"))
    assert "shop/cart" in sent
    assert "thumb" not in sent
    assert "Debian" not in sent


def test_clock_options_travel_with_the_ticket(tmp_path):
    ticket(tmp_path, DEMO / "kubelet.log", "--year", "2027", "--timezone", "+09:00")
    assert analyze(tmp_path / "ticket.zip")["findings"][0]["time"].startswith("2027-01-01T19:42")


def test_a_saved_report_cannot_become_a_ticket(tmp_path):
    result = run("ticket", "-", "--output-file", tmp_path / "t.zip", stdin=run("demo", "-o", "json").stdout)
    assert (result.exit_code, "cannot become a ticket" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
