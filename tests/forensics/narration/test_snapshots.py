"""Every sentence of the captures' problems, as last read against what their scenarios did.

After a change of wording, run `PYTHONPATH=tests python tests/forensics/narration/test_snapshots.py` and read the difference before you commit it.
"""

import pytest
from support import CAPTURES, FIXTURES, analyze

SNAPSHOTS = FIXTURES / "snapshots"
NAMES = [name for name in CAPTURES if name != "healthy"]


def sentences(name):
    lines = []
    for problem in analyze(CAPTURES[name])["problems"]:
        lines += (problem["title"], f"  {problem['summary']}")
        lines += (f"  {action['effect']}: {action['text']}" for action in problem["actions"])
        lines += (f"  not: {caution}" for caution in problem["cautions"])
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_is_described_as_it_was_read(name):
    assert sentences(name) == (SNAPSHOTS / f"{name}.txt").read_text()


if __name__ == "__main__":
    for capture in NAMES:
        (SNAPSHOTS / f"{capture}.txt").write_text(sentences(capture))
