"""The commands that write evidence for others."""

import os
import re
from typing import IO, Any

import click

from forensics.cli import metrics, options
from forensics.cli.options import Failure


@click.command()
@metrics.paths_or_server
@metrics.time_range
@click.option(
    "--output-file",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True),
    help="The zip to write. Its map of pseudonyms is saved beside it, or for stdout (-) in --map.",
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
    places = tickets.places(given["output_file"], given["map_file"])
    records = reading.records_of(paths, given)
    if records.saved_reports and not records.sources:
        raise Failure(
            "A saved report holds prose with real names in it, so it cannot become a ticket. Give the evidence itself."
        )
    analysis = reading.analysis_of(records, given)
    tickets.write_ticket(analysis, reading.hints(given), places, given["keep_names"], patterns)


@click.command()
@click.argument("reply", metavar="FILE", type=click.File("rb"))
@click.option("--map", "map_file", required=True, type=click.Path(dir_okay=False), help="The ticket's map.")
def reveal(reply: IO[bytes], map_file: str) -> None:
    """Put real names and ids back into a reply to a ticket.

    \b
    Example:
      kube-inquest reveal reply.txt --map ticket.map.json
    """
    from forensics.cli import tickets

    tickets.reveal(reply, map_file)


@click.command()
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
    from forensics.share.parquet import export as write_export
    from parsers.logs.lookup import looked_up

    with writing.writing(output_dir):
        if os.path.isdir(output_dir) and os.listdir(output_dir):
            raise Failure(f"{output_dir} is not empty. Give a new or empty folder, so that nothing is overwritten.")
    # An export may later meet other evidence, which can name any pod.
    analysis = reading.analysis_of(looked_up(reading.records_of(paths, given), everything=True), given)
    with writing.writing(output_dir):
        names = write_export(analysis, reading.hints(given), output_dir)
    click.echo(f"Wrote {len(names)} Parquet files to {output_dir}. They keep real names.", err=True)


COMMANDS = (ticket, reveal, export)
