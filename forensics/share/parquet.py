"""Write the records, the findings and their problems as Parquet. docs/export.md has the schema."""

import io
import os
import shutil
import tempfile
from collections.abc import Sequence

import msgspec
import polars as pl
from msgspec.structs import asdict, replace

from forensics.analysis import Analysis
from forensics.evidence.clocks import Hints
from forensics.evidence.clusters import CLUSTER
from parsers.exports import own
from parsers.records import dataframes
from parsers.records.sources import Context
from reports.document import Finding
from reports.problems import Problem

_FINDING_TIMES = ("time", "time_earliest", "time_latest", "running_again")
_PROBLEM_JSON = ("facts", "change", "trend", "actions")
_NOT_EXPORTED = ("memory_picture", "node_picture")  # The samples themselves are.


def _json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


def _with_times(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return table.with_columns(pl.col(names).str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", time_zone="UTC"))


def _findings(findings: Sequence[Finding]) -> pl.DataFrame:
    # Facts differ by kind, so they stay JSON.
    rows = [asdict(finding) | {"kind": finding.kind, "facts": _json(finding.facts)} for finding in findings]
    columns = pl.Schema({"id": pl.String(), "kind": pl.String(), **dataframes.schema(Finding), "facts": pl.String()})
    return _with_times(dataframes.to_polars(rows, columns), _FINDING_TIMES)


def _root_causes(problems: Sequence[Problem]) -> pl.DataFrame:
    rows = [asdict(problem) | {name: _json(getattr(problem, name)) for name in _PROBLEM_JSON} for problem in problems]
    columns = {name: dtype for name, dtype in dataframes.schema(Problem).items() if name not in _NOT_EXPORTED}
    as_json = dict.fromkeys(_PROBLEM_JSON, pl.String())
    return _with_times(dataframes.to_polars(rows, pl.Schema(columns | as_json)), ("first", "last"))


def export(analysis: Analysis, hints: Hints, folder: str) -> list[str]:
    """Write one file for each frame. The folder appears only once all are complete."""
    records = analysis.evidence.records
    # States that were made from series have lost their label.
    clusters = [
        Context(source.source, CLUSTER, part.cluster.key, source.source)
        for part in analysis.clusters
        for source in part.evidence.records.sources
        if part.cluster.key and sum(source in other.evidence.records.sources for other in analysis.clusters) == 1
    ]
    context = [*records.context, *clusters, *hints.as_context(records)]
    tables = dataframes.data_frames(replace(records, context=context))
    del tables["saved_reports"]
    tables["findings"] = _findings(analysis.report.findings)
    tables["root_causes"] = _root_causes(analysis.report.problems)
    folder = os.path.realpath(folder)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    scratch = tempfile.mkdtemp(dir=os.path.dirname(folder), prefix=".kube-inquest-")
    try:
        os.mkdir(partial := os.path.join(scratch, "export"))
        for name, table in tables.items():
            metadata = {own.VERSION_KEY: str(own.FORMAT_VERSION), own.FRAME_KEY: name}
            # Polars reports a full disk as a fault of the format, so the file is written here.
            table.write_parquet(data := io.BytesIO(), metadata=metadata)
            with open(os.path.join(partial, f"{name}.parquet"), "wb") as file:
                file.write(data.getbuffer())
        os.replace(partial, folder)
    finally:
        shutil.rmtree(scratch)
    return list(tables)
