"""The options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from reports.causes import FindingKind

FORMATS = ("text", "json", "markdown", "html", "csv", "brief")
KINDS = tuple(kind.value for kind in FindingKind)


class Failure(click.ClickException):
    """Bad usage or unusable input: one message and exit status 2."""

    exit_code = 2

    def format_message(self) -> str:
        from reports.spelling import printable

        return "\n".join(map(printable, self.message.split("\n")))


def say(line: str) -> None:
    from reports.spelling import printable

    click.echo(printable(line), err=True)


def _all_of[Command: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _zone(_context: click.Context, _parameter: click.Parameter, value: str | None) -> str | None:
    if value:
        from forensics.evidence.typed_times import named_zone

        if not named_zone(value):
            raise click.BadParameter(
                f"{value!r} is no zone, or names several. Give a name such as Asia/Seoul, or an offset such as +09:00."
            )
    return value


def utc_time(value: str | None, zone: str | None, option: str) -> str | None:
    """Read a time as the user typed it. Without a zone it is in --timezone, or else UTC."""
    if not value:
        return None
    from datetime import UTC, datetime

    from forensics.evidence.typed_times import typed_time

    if not (time := typed_time(value, zone, datetime.now(UTC))):
        raise Failure(
            f"{option} {value!r} is not one date and time. Give an age such as 2h, or a date with its year first, such"
            " as 2026-03-14T09:26:00Z or '2026-03-14 18:26 +09:00'."
        )
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


paths = click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False)
)
output = _all_of(
    click.option(
        "-o",
        "--output",
        "format_",
        type=click.Choice(FORMATS),
        help="The format. Default: by the suffix of --output-file, else text.",
    ),
    click.option("--output-file", type=click.Path(dir_okay=False), help="Write here instead of stdout."),
    click.option("--all", "unfold", is_flag=True, help="Show every problem and finding in text, with its evidence."),
)
filters = _all_of(
    click.option("--since", metavar="TIME|AGE", help="Show findings that may be at or after this time."),
    click.option("--until", metavar="TIME|AGE", help="Show findings that may be at or before this time."),
    click.option("--node", "nodes", metavar="GLOB", multiple=True, help="Show findings on this node."),
    click.option(
        "-n", "--namespace", "namespaces", metavar="GLOB", multiple=True, help="Show findings in this namespace."
    ),
    click.option("--pod", "pods", metavar="GLOB", multiple=True, help="Show findings about this pod."),
    click.option("--image", "images", metavar="GLOB", multiple=True, help="Show deletions of this image."),
    click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Show findings of this kind."),
    click.option("--id", "ids", metavar="PREFIX", multiple=True, help="Show this problem or finding in full."),
)
clocks = _all_of(
    click.option(
        "--year", type=click.IntRange(1990, 2199), metavar="YEAR", help="The year in which logs without one start."
    ),
    click.option(
        "--timezone", metavar="ZONE", callback=_zone, help="The zone of stamps without one: Asia/Seoul, +09:00."
    ),
    click.option("--collected-at", metavar="TIME", help="When the evidence was saved, for ages such as 5m."),
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Read the files on this Dask cluster. Needs the fleet extra."
)
baseline = click.option(
    "--baseline",
    metavar="REPORT.json",
    type=click.Path(dir_okay=False),
    help="Say what became of this report's problems, and show only what is new or has recurred.",
)
