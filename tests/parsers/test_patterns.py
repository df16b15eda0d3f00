"""Patterns wait to be compiled, so a broken one would show only on the input that needs it."""

import gc
import importlib
import pickle
import pkgutil
import re

import forensics
import parsers
from parsers.patterns import regex


def test_every_pattern_compiles():
    for package in (parsers, forensics):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    waiting = type(regex(""))
    patterns = [item for item in gc.get_objects() if type(item) is waiting]
    assert len(patterns) > 300
    assert all(pattern.groups >= 0 for pattern in patterns)


def test_a_pattern_reaches_a_dask_worker_used_or_not():
    pattern = regex(b"^B", re.IGNORECASE | re.MULTILINE)
    for _ in range(2):
        assert pickle.loads(pickle.dumps(pattern)).findall(b"a\nb") == pattern.findall(b"a\nb") == [b"b"]  # noqa: S301
