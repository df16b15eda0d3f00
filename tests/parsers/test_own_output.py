"""Our own output may lie in the folder of the evidence that it was made from."""

import shutil

import pytest
from support import DEMO, analyze, run
from support.folders import DMESG, QUOTED, laid_out, pids


@pytest.mark.parametrize(
    "command",
    [
        "ticket --output-file t.zip", "ticket --keep-names --output-file t.zip", "export --output-dir frames",
        "analyze --output-file r.json", "analyze --output-file r.html", "analyze --output-file r.md",
    ],
)  # fmt: skip
@pytest.mark.parametrize("evidence", ["*.*", "dmesg.txt", "pods.json"])
def test_our_own_output_beside_the_evidence_changes_nothing(command, evidence, tmp_path):
    for path in DEMO.glob(evidence):
        shutil.copy(path, tmp_path)
    before = analyze(tmp_path)["findings"]
    *words, output = command.split()
    assert run(*words, tmp_path / output, tmp_path).exit_code == 0
    assert analyze(tmp_path)["findings"] == before
    assert analyze(*tmp_path.iterdir())["findings"] == before


def test_a_ticket_of_another_incident_is_still_read(tmp_path):
    assert run("ticket", DMESG, "--output-file", tmp_path / "t.zip").exit_code == 0
    assert sorted(pids(analyze(laid_out(tmp_path, {"other": QUOTED})))) == [500, 9999]
