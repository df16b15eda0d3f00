"""The wheel holds all that the commands need, and works away from the checkout."""

import configparser
import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from support import ROOT, run

PACKAGES = ("forensics", "parsers", "reports")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def python(installed, code, *arguments):
    """Run with the wheel and the dependencies alone. -S leaves out the .pth file that points at the checkout."""
    path = os.pathsep.join([str(installed), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    result = subprocess.run(
        [sys.executable, "-S", "-B", "-c", code, *arguments],
        cwd=installed.parent,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def test_the_code_comes_from_the_wheel(installed):
    files = python(installed, f"for name in {PACKAGES}: print(__import__(name).__file__)")
    assert files.decode().splitlines() == [str(installed / name / "__init__.py") for name in PACKAGES]


def test_the_wheel_holds_the_packages_and_nothing_else(installed):
    assert sorted(path.name for path in installed.iterdir() if path.suffix != ".dist-info") == list(PACKAGES)


@pytest.mark.parametrize(
    "pattern", ["forensics/demo/*", "forensics/causes/*.md", "reports/templates/*", "reports/schema.json"]
)
def test_the_wheel_holds_the_package_data(installed, pattern):
    def contents(top):
        return {path.name: path.read_bytes() for path in top.glob(pattern)}

    assert contents(installed) == contents(ROOT) != {}


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("kube-inquest", ["demo"], b"worker-1"),
        ("kube-inquest", ["demo", "-o", "html"], b"</html>"),
        ("kubectl-inquest", ["explain", "qos"], b"Burstable"),
    ],
)
def test_a_command_gives_what_it_gives_in_the_checkout(installed, script, arguments, expected):
    scripts = configparser.ConfigParser()
    scripts.read(installed.glob("*.dist-info/entry_points.txt"))
    module, function = scripts["console_scripts"][script].split(":")
    output = python(installed, f"from {module} import {function}; {function}()", *arguments)
    assert expected in output
    assert output == run(*arguments).stdout_bytes
