"""The commands, as contract and help text."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from forensics.cli import options
from forensics.cli.options import Failure

_PACKAGE = Path(__file__).parent.parent


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)  # click would exit 1, which means "findings".


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kube-inquest")
def cli() -> None:
    """Explain pod evictions, image deletions and OOM kills from whatever evidence was saved.

    \b
    Examples:
      kube-inquest demo
      kube-inquest analyze kubelet.log dmesg.txt pods.json
      kubectl describe pod web-0 | kube-inquest analyze -
      kube-inquest what-if evidence/ --set imageGCHighThresholdPercent=95
    """


@cli.command()
@options.paths
@options.output
@options.filters
@options.clocks
@options.scheduler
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

    report = reading.selected(reading.report_of(paths, given), given)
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
            copytree(_PACKAGE / "demo", save_evidence)
    with chdir(_PACKAGE):
        report = reading.selected(reading.report_of(["demo"], {}), given)
    writing.show(report, given)
    sys.exit(int(given["exit_code"] and bool(report.findings)))


def _topics() -> dict[str, Path]:
    return {page.stem: page for page in sorted((_PACKAGE / "causes").glob("*.md"))}


@cli.command()
@click.argument(
    "topic",
    required=False,
    shell_complete=lambda _context, _parameter, start: [each for each in _topics() if each.startswith(start)],
)
def explain(topic: str | None) -> None:
    """Describe the mechanism behind a cause, or list the topics.

    \b
    Example:
      kube-inquest explain exit-code-0
    """
    topics = _topics()
    if not topic:
        for name, page in topics.items():
            title = page.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
            click.echo(f"{name:<24} {title}")
        return
    by_spelling = {name.replace("_", "-"): page for name, page in topics.items()}
    if not (found := by_spelling.get(topic.lower().replace("_", "-"))):
        from difflib import get_close_matches

        nearest = get_close_matches(topic, topics, cutoff=0.4)
        raise Failure(
            f"No topic is named {topic!r}. "
            + (f"The nearest: {', '.join(nearest)}." if nearest else "`kube-inquest explain` lists them.")
        )
    click.echo(found.read_text(encoding="utf-8"), nl=False)


@cli.command()
@options.paths
@click.option(
    "--output-file",
    required=True,
    type=click.Path(dir_okay=False),
    help="The zip to write. Its map of pseudonyms is saved beside it.",
)
@click.option(
    "--map", "map_file", type=click.Path(dir_okay=False), help="Reuse and extend the pseudonyms of an earlier ticket."
)
@click.option("--keep-names", is_flag=True, help="Keep real names. Everything else is still dropped.")
@click.option("--redact", "patterns", metavar="REGEX", multiple=True, help="Also hide whatever matches.")
@options.clocks
@options.scheduler
def ticket(paths: tuple[str, ...], **given: Any) -> None:
    """Write a pseudonymised attachment for a support ticket.

    \b
    Example:
      kube-inquest ticket evidence/ --output-file ticket.zip
    """
    from forensics.cli import reading, tickets

    try:
        patterns = [re.compile(pattern) for pattern in given["patterns"]]
    except re.error as error:
        raise Failure(f"--redact takes a regular expression: {error}") from None
    frames = reading.frames_of(paths, given)
    if frames.saved_reports and not frames.sources:
        raise Failure(
            "A saved report holds prose with real names in it, so it cannot become a ticket. Give the evidence itself."
        )
    tickets.write_ticket(
        reading.analysis_of(frames, given),
        reading.hints(given),
        given["output_file"],
        given["map_file"],
        given["keep_names"],
        patterns,
    )


@cli.command()
@options.paths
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

    document = run_audit(reading.evidence_of(reading.frames_of(paths, given), given))
    if not document:
        raise Failure(
            "The input holds no kubelet settings and no pod specs. Give a config file, configz, manifests or"
            " `kubectl get pods -o json`."
        )
    writing.show(document, given)
    sys.exit(int(given["exit_code"] and any(check.severity != "info" for check in document.checks)))


@cli.command("what-if")
@options.paths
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
    from forensics.changes import RefusedError
    from forensics.cli import reading, writing
    from forensics.what_if import what_if as replay

    analysis = reading.analysis_of(reading.frames_of(paths, given), given)
    try:
        document = replay(analysis, assignments, reading.selected(analysis.report, given).findings)
    except RefusedError as error:
        raise Failure(f"--set: {error}.") from None
    writing.show(document, given)


@cli.command()
@click.option("--output-file", type=click.Path(dir_okay=False), help="The .tar.gz to write.")
@click.option("--context", help="The kubeconfig context to use.")
@click.option("--kubeconfig", type=click.Path(dir_okay=False), help="The kubeconfig file to use.")
@click.option("--node", "nodes", multiple=True, help="Ask only this node for its logs and settings.")
@click.option("--since", metavar="AGE|TIME", default="24h", show_default=True, help="How far back the journals go.")
@click.option("--local", is_flag=True, help="Read this machine's journal, dmesg and settings instead.")
@click.option("--dry-run", is_flag=True, help="Print the commands, and run none.")
def collect(output_file: str | None, since: str, dry_run: bool, **given: Any) -> None:
    """Gather evidence through your own kubectl, or on a node. It keeps real names.

    \b
    Examples:
      kube-inquest collect --output-file evidence.tar.gz --node worker-1
      sudo kube-inquest collect --local --output-file evidence.tar.gz
    """
    from forensics import collect as collecting
    from forensics.cli.writing import writing
    from parsers.quantities import duration_s
    from reports.wording import printable

    if given["local"] and (given["context"] or given["kubeconfig"] or given["nodes"]):
        raise click.UsageError("--local reads this machine, so it takes no --context, --kubeconfig or --node.")
    plan = collecting.Plan(
        collecting.start_time(duration_s(since), lambda: options.utc_time(since, None, "--since")), **given
    )
    if dry_run:
        click.echo("\n".join(collecting.commands(plan)))
        return
    if not output_file:
        raise click.UsageError("Missing option '--output-file'.")
    try:
        with writing(output_file):
            collecting.collect(plan, output_file, lambda line: click.echo(printable(line), err=True))
    except collecting.NothingCollectedError as error:
        raise Failure(str(error)) from None


@cli.command()
@options.paths
@click.option("--output-dir", required=True, type=click.Path(file_okay=False), help="A new or empty folder.")
@options.clocks
@options.scheduler
def export(paths: tuple[str, ...], output_dir: str, **given: Any) -> None:
    """Write the parsed frames and the findings as Parquet.

    \b
    Example:
      kube-inquest export evidence/ --output-dir frames/
    """
    from forensics.cli import reading, writing
    from forensics.export import export as write_export

    if os.path.isdir(output_dir) and os.listdir(output_dir):
        raise Failure(f"{output_dir} is not empty. Give a new or empty folder, so that nothing is overwritten.")
    analysis = reading.analysis_of(reading.frames_of(paths, given), given)
    with writing.writing(output_dir):
        names = write_export(analysis, reading.hints(given), output_dir)
    click.echo(f"Wrote {len(names)} Parquet files to {output_dir}. They keep real names.", err=True)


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
