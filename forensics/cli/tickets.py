"""Write a ticket and its map, and read a reply with that map."""

import os
import re
import sys
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, NamedTuple

import click

from forensics.atomic_write import is_stream, written_whole
from forensics.cli.options import Failure
from forensics.cli.writing import rendered, writing
from forensics.share.pseudonyms import PseudonymMap, Pseudonyms, load_map
from reports.document import Report, to_json
from reports.spelling import count, listed

if TYPE_CHECKING:
    from forensics.analysis import Analysis
    from forensics.evidence.clocks import Hints

_STDOUT = "-"
_LONGEST_REPLY_BYTES = 64 << 20


class TicketPaths(NamedTuple):
    zip: str
    map: str
    saved: PseudonymMap


def _opened_map(path: str) -> PseudonymMap:
    try:
        with open(path, "rb") as file:
            return load_map(file.read())
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise Failure(f"{path} cannot be opened as a map of pseudonyms: {why}") from None


def places(path: str, map_file: str | None) -> TicketPaths:
    """Settle where the zip and its map go. A map that is there is extended, since an earlier ticket needs it."""
    if path == _STDOUT or is_stream(path):
        if not map_file or map_file == _STDOUT or is_stream(map_file):
            raise Failure(f"No map of pseudonyms can lie beside {path}. Name a file for it with --map FILE.")
        if path == _STDOUT and sys.stdout.isatty():
            raise Failure("A ticket is a zip, and will not be written to a terminal. Redirect it, or name a file.")
        return TicketPaths(path, map_file, _opened_map(map_file) if os.path.exists(map_file) else PseudonymMap())
    beside = f"{os.path.splitext(path)[0]}.map.json"
    there = _opened_map(beside) if os.path.exists(beside) else PseudonymMap()
    if not map_file:
        return TicketPaths(path, beside, there)
    if os.path.realpath(map_file) == os.path.realpath(path):
        raise Failure(f"{path} is the map, and will not be overwritten.")
    given = _opened_map(map_file)
    if any(not known.items() <= given.names.get(kind, {}).items() for kind, known in there.names.items()):
        raise Failure(
            f"{beside} holds pseudonyms that --map does not, and would be lost. Choose another --output-file."
        )
    given.ids = there.ids | given.ids
    return TicketPaths(path, beside, given)


def _pages(report: Report) -> dict[str, bytes]:
    from reports import pages

    return {
        "summary.md": pages.render(report, "md", "summary").encode(),
        "report.html": b"".join(rendered(report, "html")),
        "report.json": b"".join(rendered(report, "json")),
    }


def _save_map(path: str, saved: PseudonymMap) -> None:
    with writing(path), written_whole(path, 0o600) as file:
        file.write(to_json(saved))


def _to_stdout(data: bytes) -> None:
    with writing("The output"):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def write_ticket(
    analysis: Analysis, hints: Hints, where: TicketPaths, keep_names: bool, redact: Sequence[re.Pattern[str]]
) -> None:
    from forensics.share.ticket import ChangedAnswerError, pack

    try:
        with writing("A temporary copy of the ticket"):
            ticket = pack(analysis, hints, Pseudonyms(where.saved, keep_names=keep_names, redact=redact), _pages)
    except ChangedAnswerError as error:
        first, more = error.differences[0], len(error.differences) - 1
        what = f"would differ in {listed(first.fields, 5)}" if first.fields else "would have no counterpart"
        advice = "Narrow --redact, or send" if redact else "Send"
        raise Failure(
            f"No ticket was written, since its recipient would get another answer: {first.id} {what}"
            f"{f', and {more:,} more would change' if more else ''}. {advice} the report of `analyze` if real names may"
            " leave your machine."
        ) from None
    if where.zip == _STDOUT:
        _save_map(where.map, ticket.map)
        _to_stdout(ticket.data)
    else:
        with writing(where.zip), written_whole(where.zip) as file:
            file.write(ticket.data)
            file.flush()
            _save_map(where.map, ticket.map)
    names_are = "It keeps real names" if keep_names else "Its names are pseudonyms"
    click.echo(
        f"Wrote {'the ticket' if where.zip == _STDOUT else where.zip}. {names_are}; read its summary.md before you send"
        f" it.\nKeep {where.map} to yourself: it holds the real names, and `reveal` reads a reply with it.",
        err=True,
    )


def reveal(reply: IO[bytes], map_file: str) -> None:
    import webencodings

    from forensics.share.reveal import Revealer

    revealer = Revealer(_opened_map(map_file))
    if len(data := reply.read(_LONGEST_REPLY_BYTES + 1)) > _LONGEST_REPLY_BYTES:
        raise Failure(f"The reply is past the limit of {_LONGEST_REPLY_BYTES >> 20} MiB.")
    try:
        text, _ = webencodings.decode(data, webencodings.UTF8, errors="surrogateescape")
    except UnicodeError:
        text = "\0"
    if "\0" in text or text.startswith("%PDF-"):
        raise Failure("The reply is not plain text. Save its text in a file, or paste it: `reveal - --map FILE`.")
    _to_stdout(revealer.reveal(text).encode(errors="surrogateescape"))
    click.echo(f"Put back {count(revealer.replaced, 'name')}.", err=True)
    if revealer.unknown:
        click.echo(f"{map_file} does not hold {listed(list(revealer.unknown), 5)}. Is it this ticket's map?", err=True)
