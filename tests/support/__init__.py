"""Ways to run the product that several test files share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from forensics.cli.commands import cli

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
LAB = FIXTURES / "lab"
DEMO = LAB / "demo" / "input"
COMMAND = [sys.executable, "-m", "forensics"]
CAPTURES = {"demo": DEMO} | {case.name: case / "input" for case in sorted(LAB.iterdir()) if (case / "input").is_dir()}


def program(name):
    """Return a program's path. Without it the test is skipped, or in CI fails."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH; .ci/run installs it")
    return path


def run(*arguments, stdin=None, **options):
    return CliRunner().invoke(
        cli, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False, **options
    )


def run_process(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, check=False, **{"cwd": ROOT, **options}
    )


def document(*arguments, stdin=None):
    result = run(*arguments, "-o", "json", stdin=stdin)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def analyze(*arguments, stdin=None):
    return document("analyze", *arguments, stdin=stdin)


def flat(finding):
    return finding.get("facts", {}) | {key: value for key, value in finding.items() if key != "facts"}


def findings_in(text, *arguments):
    return [flat(finding) for finding in analyze("-", *arguments, stdin=text)["findings"]]


def verdicts(report, *fields):
    """Return what must not depend on how the evidence was saved."""
    return sorted(
        json.dumps(
            [finding[name] for name in ("kind", "cause", *fields)]
            + sorted((key, value) for key, value in finding["facts"].items() if isinstance(value, int))
        )
        for finding in report["findings"]
    )


def agrees(wanted, got):
    if isinstance(wanted, dict) and "any" in wanted:
        return any(agrees(option, got) for option in wanted["any"])
    if isinstance(wanted, dict) and "has" in wanted:
        return got is not None and wanted["has"] in got
    return wanted == got and isinstance(wanted, bool) == isinstance(got, bool)


def assert_each_is_found(wanted, findings):
    """Each wanted set of fields must match a finding of its own. The most exacting choose first."""
    left = list(findings)
    for fields in sorted(wanted, key=len, reverse=True):
        match = next(
            (finding for finding in left if all(agrees(value, finding.get(key)) for key, value in fields.items())), None
        )
        assert match, (
            f"no finding like {fields} among {[{key: finding.get(key) for key in fields} for finding in left]}"
        )
        left.remove(match)


def hostile_pods():
    """Return pods whose every name tries to be markup, a formula, an escape sequence and a command."""
    name = "=1+1 <script>alert(1)</script> <img src=x onerror=alert(1)> [a](http://127.0.0.1/) *b* `c` | \x1b[2J\x1b]0;t\x07 $(touch x) '\""
    ended = {
        "name": name,
        "state": {"terminated": {"reason": "OOMKilled", "exitCode": 0, "finishedAt": "2026-03-14T09:00:00Z"}},
    }
    spec = {"nodeName": name, "containers": [{"name": name, "image": name}]}
    statuses = [{"phase": "Running", "containerStatuses": [ended]}, {"phase": "Failed", "reason": "Evicted"}]
    items = [
        {"kind": "Pod", "metadata": {"name": name, "namespace": name, "uid": f"u-{at}"}, "spec": spec, "status": status}
        for at, status in enumerate(statuses)
    ]
    return json.dumps({"items": items})
