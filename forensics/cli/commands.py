"""The commands, as contract and help text."""

import os
import sys
from typing import Any

import click

from forensics.cli import explaining, live, metrics, options, sharing
from forensics.cli.options import Failure

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)  # click would exit 1, which means "findings".


@click.group(
    cls=_Commands,
    commands=[*live.COMMANDS, *sharing.COMMANDS, explaining.explain],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="kube-inquest")
def cli() -> None:
    """Explain pod evictions, image deletions and OOM kills, live or from whatever evidence was saved.

    \b
    Examples:
      kube-inquest why deploy/checkout -n shop
      kube-inquest demo
      kube-inquest analyze kubelet.log dmesg.txt pods.json
      kubectl describe pod web-0 | kube-inquest analyze -
      kube-inquest what-if evidence/ --set imageGCHighThresholdPercent=95
    """


@cli.command()
@metrics.paths_or_server
@options.output
@options.filters
@options.clocks
@options.scheduler
@options.baseline
@click.option("--exit-code", is_flag=True, help="Exit 1 when there are findings.")
def analyze(paths: tuple[str, ...], **given: Any) -> None:
    """Explain what happened in files, folders, archives or - (stdin).

    \b
    Examples:
      kube-inquest analyze support-bundle.tar.gz --output-file report.html
      kube-inquest analyze evidence/ --pod 'cart-*' --since 2026-03-14T09:00Z
      kube-inquest analyze saved-report.json -o markdown
    """
    from forensics.cli import reading, writing

    if given["baseline"]:
        from forensics.cli import baselines

        baseline = baselines.opened(given)
        whole, analysis = reading.report_of(paths, given)
        report = baselines.compared(whole, reading.selected(whole, given), baseline, analysis, given)
    else:
        report = reading.selected(reading.report_of(paths, given)[0], given)
    writing.show(report, given)
    sys.exit(int(given["exit_code"] and bool(report.findings)))


@cli.command()
@options.output
@options.filters
@click.option("--exit-code", is_flag=True, help="Exit 1 when there are findings.")
@click.option(
    "--save-evidence",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Copy the capture to a new folder, to try other commands on.",
)
def demo(save_evidence: str | None, **given: Any) -> None:
    """Analyse a small real capture that ships in the package.

    \b
    Example:
      kube-inquest demo --output-file demo.html
    """
    from contextlib import chdir

    from forensics.cli import reading, writing

    if save_evidence:
        from shutil import copytree

        with writing.writing(save_evidence):
            copytree(os.path.join(_PACKAGE, "demo"), save_evidence)
    with chdir(_PACKAGE):
        report = reading.selected(reading.report_of(["demo"], {})[0], given)
    writing.show(report, given)
    sys.exit(int(given["exit_code"] and bool(report.findings)))


@cli.command()
@metrics.paths_or_server
@metrics.time_range
@options.output
@options.scheduler
@click.option("--exit-code", is_flag=True, help="Exit 1 on any warning or error.")
def audit(paths: tuple[str, ...], **given: Any) -> None:
    """Say what kubelet settings and pod specs will do, and find their traps.

    \b
    Example:
      kube-inquest audit /var/lib/kubelet/config.yaml deployment.yaml --exit-code
    """
    from forensics.audit import audit as run_audit
    from forensics.cli import reading, writing

    document = run_audit(reading.evidence_of(reading.records_of(paths, given, is_audit=True), given))
    if not document:
        raise Failure(
            "The input holds no kubelet settings and no pod specs. Give a config file, configz, manifests or"
            " `kubectl get pods -o json`."
        )
    writing.show(document, given)
    sys.exit(int(given["exit_code"] and any(check.severity != "info" for check in document.checks)))


@cli.command("what-if")
@metrics.paths_or_server
@click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    required=True,
    help="A kubelet setting, or a pod's priority, request or limit.",
)
@options.output
@options.filters
@options.clocks
@options.scheduler
def what_if(paths: tuple[str, ...], assignments: tuple[str, ...], **given: Any) -> None:
    """Replay the findings under other settings.

    \b
    Examples:
      kube-inquest what-if evidence/ --set evictionHard.imagefs.available=3%
      kube-inquest what-if evidence/ --set shop/cart:priority=1000
      kube-inquest what-if evidence/ --set shop/cart/app:requests.memory=1Gi
    """
    from forensics.cli import reading, writing
    from forensics.narration.delivery import refusal
    from forensics.replays.changes import InvalidChangeError, RefusedChangeError
    from forensics.what_if import what_if as replay

    may_name_a_culprit = any(given[name] for name in ("namespaces", "pods", "ids"))
    analysis = reading.analysis_of(reading.records_of(paths, given), given, with_problems=may_name_a_culprit)
    try:
        document = replay(analysis, assignments, reading.selected(analysis.report, given).findings)
    except InvalidChangeError as error:
        raise Failure(f"--set: {error}.") from None
    except RefusedChangeError as error:
        raise Failure(f"--set: the API server would refuse {error.pod}: {refusal(error.violation)}.") from None
    writing.show(document, given)


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the shell's completion script.

    \b
    Example:
      eval "$(kube-inquest completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(cli, {}, "kube-inquest", "_KUBE_INQUEST_COMPLETE", f"{shell}_source")
