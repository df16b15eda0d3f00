"""`--prometheus`: its options, and adding the server's history to the records."""

import io
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from forensics.cli.options import Failure, utc_time

if TYPE_CHECKING:
    from forensics.collect.http import Server
    from forensics.collect.metrics.scope import Scope
    from parsers.records.sources import Records
    from reports.document import Finding

_STEPS = 100


def server_options(product: str, purpose: str) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for name, metavar, what in (
            ("ca", "FILE", "Trust this CA certificate for it."),
            ("tenant", "ID", "Its tenant."),
            ("token", "TOKEN", "Its bearer token. Other users can see a command line, so prefer the variable."),
        ):
            variable, option = f"KUBE_INQUEST_{product}_{name}".upper(), f"--{product}-{name}"
            command = click.option(option, metavar=metavar, envvar=variable, show_envvar=True, help=what)(command)
        return click.option(f"--{product}", metavar="URL", help=purpose)(command)

    return decorate


options = server_options("prometheus", "Also read history from this Prometheus, Thanos, Mimir or VictoriaMetrics.")


def paths_or_server[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the PATH arguments, which --prometheus makes optional."""
    kind = click.Path(allow_dash=True, readable=False)
    command = options(command)
    return click.argument("paths", metavar="PATH...", nargs=-1, type=kind)(command)


def time_range[Command: Callable[..., Any]](command: Command) -> Command:
    """Add --since and --until to a command that has no findings to filter."""
    for name, what in (("--until", "end"), ("--since", "start")):
        command = click.option(name, metavar="TIME", help=f"With --prometheus: the {what} of the history.")(command)
    return command


def server(given: dict[str, Any], product: str = "Prometheus") -> Server | None:
    """Return the server that the user named."""
    if not given.get(option := product.lower()):
        return None
    from forensics.collect.http import Server

    try:
        token, tenant, ca_file = (given[f"{option}_{name}"] for name in ("token", "tenant", "ca"))
        return Server(given[option], token, tenant, ca_file, product=product)
    except ValueError as error:
        raise Failure(f"--{option}: {error}.") from None


@contextmanager
def _progress(name: str) -> Iterator[Callable[[float], None]]:
    with click.progressbar(
        length=_STEPS, label=f"Asking {name}", file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:
        yield lambda share: bar.update(round(share * _STEPS) - bar.pos)


def _scope(findings: Sequence[Finding], given: dict[str, Any], is_audit: bool) -> Scope | None:
    from forensics.collect.metrics.scope import scope_of, scope_of_range

    now_s = int(time.time())
    since, until = (utc_time(given.get(name), given.get("timezone"), f"--{name}") for name in ("since", "until"))
    if findings:
        return scope_of(findings, now_s, since, until)
    namespaces = given.get("namespaces") or ()
    has_globs = any(set(name) & set("*?[") for name in namespaces)
    return scope_of_range(now_s, since, until, () if has_globs else namespaces, is_audit=is_audit)


def history_of(asked: Server, findings: Sequence[Finding], given: dict[str, Any], *, is_audit: bool = False) -> Records:
    """Read the history of the findings, or without any that of the time range. What is not given becomes a note."""
    from forensics.collect.metrics.fetching import MetricsGap, fetch
    from parsers.detect import TextReader
    from parsers.files.streams import Stream
    from parsers.records.sources import FileError, Records

    records, name = Records(), f"The metrics server {asked.name}"
    if not (scope := _scope(findings, given, is_audit)):
        return Records(problems=[FileError(name, "was not asked, since no finding is about memory or a disk")])
    with _progress(asked.name) as progress:
        for gap in fetch(asked, scope, progress):
            if isinstance(gap, MetricsGap):
                records.problems.append(FileError(name, gap.what))
                continue
            reader = TextReader(f"{asked.name}!{gap.name}", own := Records())
            reader.read(Stream(io.BytesIO(gap.body).read))
            reader.finish()
            records.extend(own)
    return records
