"""A class name means one thing in the whole source."""

import ast
from collections import defaultdict

from support import ROOT


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for package in ("forensics", "parsers", "reports"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef):
                    homes[node.name].append(str(path.relative_to(ROOT)))
    assert len(homes) > 100
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
