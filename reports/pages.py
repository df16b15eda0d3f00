"""HTML and Markdown, through Jinja2. In both, text from evidence can only ever be text."""

import re
import zlib
from base64 import b64encode
from collections import Counter
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from reports import spelling
from reports.document import Audit, Document, Report, WhatIf
from reports.views import charts, families, folding, plots, progress, quotes, trends
from reports.views.listing import listing, own_names
from reports.views.outline import MOST_ROWS, happenings, impact, outline
from reports.views.timeline import lane_name, timeline
from reports.views.topics import closing, is_in_headline

_TEMPLATES = Path(__file__).parent / "templates"
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#!@]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|(?<=\w):(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]"
)


class _Markdown(str):
    """Text that is already safe Markdown."""

    __slots__ = ()


def _plain_markdown(value: object) -> str:
    if isinstance(value, _Markdown):
        return value
    return _MARKUP.sub(lambda found: f"\\{found[0]}", spelling.printable("" if value is None else str(value)))


def _code(text: str) -> _Markdown:
    text = spelling.printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return _Markdown(f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


def _block(text: str, indent: int = 0) -> _Markdown:
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    lines = [fence, *map(spelling.printable, text.rstrip("\n").split("\n")), fence]
    return _Markdown("\n".join(" " * indent + line for line in lines))


def _markdown_prose(text: str) -> _Markdown:
    return _Markdown(
        "".join(_code(part) if at % 2 else _plain_markdown(part) for at, part in enumerate(re.split("`([^`]+)`", text)))
    )


def _html_words(text: str) -> Markup:
    """Escape text, and keep a line from breaking inside an option or a date."""
    if "-" not in text:
        return escape(text)
    parts = enumerate(re.split(r"((?<= )--?[a-z][\w-]{0,30}|\d{4}-\d\d-\d\d)", text))
    return Markup().join(Markup("<span class='whole'>{}</span>").format(part) if at % 2 else part for at, part in parts)


def _html_prose(text: str) -> Markup:
    if "`" not in text:
        return _html_words(spelling.printable(text))
    parts = enumerate(map(_html_words, re.split("`([^`]+)`", spelling.printable(text))))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)


def _plain_html(value: object) -> object:
    return spelling.printable(value) if type(value) is str else "" if value is None else value


def _html_lines(text: str) -> Markup:
    return Markup("\n").join(_html_words(spelling.printable(line)) for line in text.rstrip("\n").split("\n"))


def _packed(html: str) -> str:
    return b64encode(zlib.compress(html.encode(errors="replace"), 4)).decode()


@cache
def _environment(suffix: str) -> jinja2.Environment:
    is_html = suffix == "html"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=is_html,  # noqa: S701 - Markdown is escaped by `finalize`.
        finalize=_plain_html if is_html else _plain_markdown,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # Folding constants takes longer than rendering most reports.
    )
    environment.filters.update(
        prose=_html_prose if is_html else _markdown_prose,
        code=_code,
        block=_html_lines if is_html else _block,
        place=quotes.place,
        shortened=quotes.shortened,
        readable=quotes.readable,
        packed=_packed,
        number="{:,}".format,
    )
    environment.globals.update(
        spelling=spelling,
        charts=charts,
        families=families,
        trends=trends,
        folding=folding,
        plots=plots,
        progress=progress,
        own_names=own_names,
        lane_name=lane_name,
        closing=closing,
        most_rows=MOST_ROWS,
    )
    return environment


def _assets() -> dict[str, Any]:
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    return {
        "style": Markup((_TEMPLATES / "style.css").read_text(encoding="utf-8")),  # noqa: S704 - our own file.
        "script": Markup(script),  # noqa: S704
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }


def _of_report(report: Report, suffix: str) -> dict[str, Any]:
    outlined = outline(report)
    values: dict[str, Any] = {"outline": outlined, "happenings": happenings(report)}
    if suffix != "html":
        has_many_nodes = len({tuple(happening.nodes) for happening in values["happenings"]}) > 1
        return values | {"impact": impact([*outlined.topics, *outlined.other_topics]), "has_many_nodes": has_many_nodes}
    held = listing(outlined)
    return values | {
        "is_in_headline": is_in_headline(report),
        "listing": held,
        "plain_ids": {entry.finding.id for group in held.groups for entry in group.plain},
        "timeline": timeline(report, held.findings),
        "harms": Counter(map(families.harm, report.findings)),
        "periods": plots.by_period([topic.problem for topic in outlined.topics]),
    }


def render(document: Document, suffix: str, template: str | None = None) -> str:
    """Render a document as `html` or `md`."""
    values: dict[str, Any] = {"document": document} | (_assets() if suffix == "html" else {})
    match document:
        case Report():
            name = "report"
            values |= _of_report(document, suffix)
        case Audit():
            name = "audit"
        case WhatIf():
            name = "what_if"
            values["groups"] = folding.fold_outcomes(document.outcomes)
    return _environment(suffix).get_template(f"{template or name}.{suffix}.j2").render(values).rstrip() + "\n"
