"""From the command line's paths and options to records and reports."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click

from forensics.analysis import Analysis, NothingRecognisedError, analyse, read_evidence
from forensics.assemble.selection import Selection, SelectionError, select
from forensics.cli import metrics
from forensics.cli.options import Failure, utc_time
from forensics.evidence.clocks import Hints
from forensics.evidence.clusters import Cluster
from forensics.evidence.index import Evidence
from parsers.exports.copies import leave_out_copies
from parsers.files.limits import UnreadableError
from parsers.files.listing import Input, inputs
from parsers.files.streams import Progress
from parsers.read import read_source, read_sources, work_of
from parsers.records.sources import Records
from reports.document import Report

_LONG_READ_BYTES = 200 << 20
_HOW_TO_COLLECT = """Collect usable evidence with `kube-inquest collect --output-file evidence.tar.gz`, or by hand:
  kubectl get pods -A -o json > pods.json
  kubectl get events -A -o json > events.json
  journalctl -u kubelet -u containerd -o short-iso > node.log    # on the node
  journalctl _TRANSPORT=kernel -o short-iso > kernel.log         # on the node"""


def listed_inputs(paths: Sequence[str], output_file: str | None = None) -> list[Input]:
    if any("://" in path for path in paths):
        from parsers.files.urls import Url

        paths = [Url(path) if "://" in path else path for path in paths]
    try:
        found = inputs(paths)
    except UnreadableError as error:
        raise Failure(str(error)) from None
    if output_file and os.path.exists(output_file):
        if "-" in paths and os.path.isfile(output_file) and os.path.samestat(os.fstat(0), os.stat(output_file)):
            raise Failure(f"{output_file} is being read on stdin, and will not be overwritten.")
        same = [file for file in found if os.path.exists(file.name) and os.path.samefile(file.name, output_file)]
        # An earlier report in the evidence's folder is no evidence, and may be written again.
        if any(file.was_named or any(source.formats for source in read_source(file).sources) for file in same):
            raise Failure(f"{output_file} is one of the inputs, and will not be overwritten.")
        found = [file for file in found if file not in same]
    return found


@contextmanager
def _progress(found: list[Input]) -> Iterator[Progress | None]:
    total = sum(file.size or 0 for file in found)
    if sum(map(work_of, found)) < _LONG_READ_BYTES or not sys.stderr.isatty():
        yield None
        return
    with click.progressbar(length=total, label="Reading", file=sys.stderr, update_min_steps=total // 200 + 1) as bar:
        yield bar.update


def read_records(found: list[Input], scheduler: str | None = None) -> Records:
    records = Records()
    if scheduler:
        from forensics.dask_reader import DaskError, read_on_cluster

        try:
            for part in read_on_cluster(found, scheduler):
                records.extend(part)
        except DaskError as error:
            raise Failure(str(error)) from None
    else:
        with _progress(found) as progress:
            for part in read_sources(found, progress):
                records.extend(part)
    leave_out_copies(records)
    return records


def hints(options: dict[str, Any]) -> Hints:
    zone = options.get("timezone")
    return Hints(options.get("year"), zone, utc_time(options.get("collected_at"), zone, "--collected-at"))


@contextmanager
def _recognising() -> Iterator[None]:
    try:
        yield
    except NothingRecognisedError as error:
        reasons = "\n".join(f"  {note}" for note in error.args) or "  The folder holds no files."
        raise Failure(f"No input holds evidence that kube-inquest recognises.\n{reasons}\n{_HOW_TO_COLLECT}") from None


def records_of(paths: Sequence[str], options: dict[str, Any], *, is_audit: bool = False) -> Records:
    if not (server := metrics.server(options)) and not paths:
        raise click.UsageError("Missing argument 'PATH...'.")
    records = read_records(listed_inputs(paths, options.get("output_file")), options.get("scheduler"))
    if server:
        findings = []
        with suppress(NothingRecognisedError):
            findings = [] if is_audit else analyse(records, hints(options), with_problems=False).report.findings
        records.extend(metrics.history_of(server, findings, options, is_audit=is_audit))
    return records


def evidence_of(records: Records, options: dict[str, Any]) -> list[tuple[Cluster, Evidence]]:
    with _recognising():
        return read_evidence(records, hints(options))


def analysis_of(records: Records, options: dict[str, Any], *, with_problems: bool = True) -> Analysis:
    with _recognising():
        return analyse(records, hints(options), with_problems=with_problems)


def report_of(paths: Sequence[str], options: dict[str, Any]) -> tuple[Report, Analysis | None]:
    """Analyse evidence, or open a saved report that is given alone."""
    records = records_of(paths, options)
    if len(records.saved_reports) == 1 and not records.sources:
        from reports.document import load_report

        saved = records.saved_reports[0]
        try:
            return load_report(saved.text), None
        except ValueError as error:
            raise Failure(f"{saved.source} cannot be opened as a saved report: {error}") from None
    analysis = analysis_of(records, options)
    return analysis.report, analysis


def selected(report: Report, options: dict[str, Any]) -> Report:
    since, until = (utc_time(options[name], options.get("timezone"), f"--{name}") for name in ("since", "until"))
    try:
        return select(
            report,
            Selection(
                since, until, *(options[name] for name in ("nodes", "namespaces", "pods", "images", "kinds", "ids"))
            ),
        )
    except SelectionError as error:
        raise Failure(str(error)) from None
