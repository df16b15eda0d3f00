"""Reading on several cores gives the report that one core gives."""

import os
import shutil
from functools import partial

import pytest
from support import DEMO, analyze

from benchmarks import inputs, logs
from parsers import lines, processes, read
from parsers.files import listing

MIB = 1 << 20


@pytest.fixture
def on_both(monkeypatch):
    """Return a function that compares the two reports, and gives the parts that helpers read."""
    monkeypatch.setattr(lines, "PART_BYTES", MIB)
    monkeypatch.setattr(read, "SHARE_BYTES", 1000)
    taken, keep = [], lines.LineReader._keep

    def counted(self, parts, pointer):
        taken.append(len(parts) - 1)
        keep(self, parts, pointer)

    def compared(*paths):
        monkeypatch.setattr(processes, "spare_cores", lambda: 0)
        alone = analyze(*paths)
        monkeypatch.setattr(processes, "spare_cores", lambda: 2)
        monkeypatch.setattr(lines.LineReader, "_keep", counted)
        assert alone["findings"]
        assert analyze(*paths) == alone
        return sum(taken)

    return compared


def written(path, blocks):
    path.write_bytes(b"".join(blocks))
    return path


@pytest.mark.parametrize("envelope", ["journal", "json", "export", "verbose"])
def test_a_long_log_is_read_in_parts(on_both, tmp_path, envelope):
    assert on_both(written(tmp_path / "node.log", logs.log_blocks(7 * MIB, envelope))) == 2


def test_a_seam_may_lie_inside_a_kernel_report(on_both, tmp_path):
    path = written(tmp_path / "kernel.log", [b"\xef\xbb\xbf", *inputs.oom_reports(800)])
    assert path.stat().st_size > 4 * MIB
    assert on_both(path) == 2


def test_kubectls_output_is_never_cut_at_a_seam(on_both, tmp_path):
    assert on_both(written(tmp_path / "described.txt", inputs.repeated("describe-pods.txt", 4 * MIB))) == 0


def test_a_hole_before_a_seam_changes_no_line_number(on_both, tmp_path):
    first, *rest = logs.log_blocks(7 * MIB)
    assert on_both(written(tmp_path / "node.log", [first, b"\0" * 5000, *rest])) == 2


def test_many_files_are_shared_out(on_both, tmp_path):
    shutil.copytree(DEMO, tmp_path / "demo")
    on_both(tmp_path / "demo")
    assert len(read._shares(listing.inputs([str(tmp_path / "demo")]))) == 2


def test_a_job_that_fails_or_dies_gives_nothing():
    with processes.elsewhere([partial(int, "7"), partial(int, "seven"), partial(os._exit, 9)]) as results:
        assert [result() for result in results] == [7, None, None]
