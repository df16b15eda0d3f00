"""Small pastes in the shapes that people attach to bug reports. The expectations are model-labelled."""

import json

import pytest
from support import FIXTURES, analyze, assert_each_is_found, flat, verdicts

PASTES = FIXTURES / "pastes"
EXPECTED = json.loads((PASTES / "expected.json").read_text())
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "fenced under a title": lambda text: f"What we saw, 무엇을 보았나:\n\n```\n{text}```\n".encode(),
    "indented": lambda text: "".join(f"    {line}" for line in text.splitlines(keepends=True)).encode(),
    "quoted": lambda text: "".join(f"> {line}" for line in text.splitlines(keepends=True)).encode(),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_paste_gives_its_findings_and_cites_its_lines(name):
    path = PASTES / f"{name}.txt"
    findings = analyze(path)["findings"]
    assert_each_is_found(EXPECTED[name], map(flat, findings))
    assert len(findings) == len(EXPECTED[name]), [finding["summary"] for finding in findings]
    lines = path.read_text().split("\n")
    for finding in findings:
        assert finding["evidence"]
        assert finding["cause"] != "undetermined" or finding["missing"]
        for cited in finding["evidence"]:
            assert cited["pointer"] or " ".join(cited["text"].split()) in " ".join(lines[cited["line"] - 1].split())


@pytest.mark.parametrize("way", SAVED_AS)
def test_the_way_a_paste_was_saved_changes_nothing(way):
    for name in EXPECTED:
        text = (PASTES / f"{name}.txt").read_text()
        saved, clean = analyze("-", stdin=SAVED_AS[way](text)), analyze("-", stdin=text)
        assert verdicts(saved, "pod", "node", "container") == verdicts(clean, "pod", "node", "container"), name
