"""From a document to the terminal or a file."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from forensics.atomic_write import written_whole
from forensics.cli.options import Failure
from forensics.cli.stdout import print_answer
from reports.document import Document, Report, WhatIf, json_pieces

_BY_SUFFIX = {
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
}


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"{path} cannot be written: {error.strerror or error}") from None


def rendered(
    document: Document, format_: str, *, is_all: bool = False, has_ids: bool = False, colour: bool = False
) -> Iterable[bytes]:
    if format_ == "json":
        return json_pieces(document)
    if format_ == "text":
        from reports import text

        page = text.render(document, is_all=is_all, has_ids=has_ids)
        page = page if colour else click.unstyle(page)
    elif format_ == "brief":
        from reports import brief

        page = brief.render(document, is_all=is_all)
    elif format_ == "csv":
        from reports import spreadsheet

        page = spreadsheet.render(document)
    else:
        from reports import pages

        page = pages.render(document, "html" if format_ == "html" else "md")
    return [page.encode(errors="replace")]


def _pressing_notes(document: Document) -> list[str]:
    routine = set(document.routine_notes if isinstance(document, Report | WhatIf) else ())
    return [note for note in document.notes if note not in routine]


def show(document: Document, options: dict[str, Any]) -> None:
    path = options["output_file"] if options["output_file"] != "-" else None
    format_ = options["format_"] or _BY_SUFFIX.get(os.path.splitext(path or "")[1].lower(), "text")
    colour = not path and sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    is_all, has_ids = options["unfold"], bool(options.get("ids"))
    data = rendered(document, format_, is_all=is_all, has_ids=has_ids, colour=colour)
    if path:
        with writing(path), written_whole(path) as file:
            file.writelines(data)
    elif not all(map(print_answer, data)):
        return
    notes = document.notes if is_all or has_ids else _pressing_notes(document)
    if format_ in ("text", "brief", "csv") and notes:  # The other formats hold their notes.
        from reports.text import render_notes

        click.echo(render_notes(notes), err=True)
