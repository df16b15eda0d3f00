"""A node's line that stands escaped in a format that is not known still gives what the line itself gives."""

import json

import pytest
from support import analyze, verdicts
from support import store_shapes as shapes
from support.demo_entries import ENTRIES, JOURNAL

LINES = [shapes.syslog(*entry) for entry in ENTRIES]
FORMS = {
    "logfmt": "".join(f"ts=1 stream=a msg={json.dumps(line)}\n" for line in LINES),
    "strings from jq": "".join(f"{json.dumps(line)}\n" for line in LINES),
    "fields from grep": "".join(f'    "message": {json.dumps(line)},\n' for line in LINES),
    "csv cells from cut": shapes.as_csv(({"n": 1, "line": line} for line in LINES), header=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_escapes_never_become_findings_or_names(form):
    assert verdicts(analyze("-", stdin=FORMS[form]), "pod", "node") == verdicts(analyze(JOURNAL), "pod", "node")
