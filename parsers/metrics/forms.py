"""Tell saved metrics by their first bytes. Every input passes here, so this imports no Polars."""

from enum import StrEnum

from parsers.patterns import regex


class Form(StrEnum):
    ANSWER = "Prometheus JSON"
    TEXT = "Prometheus text"
    GRAFANA = "Grafana CSV"


# Chat quotes, and the file name and line number that grep puts first.
LINE_FRAME = r"[ \t>]*+(?:[\w./-]{1,200}\.\w+:)?(?:\d+:)?"
SERIES_START = regex(rb'\{\s*"metric"\s*:\s*\{')
_ENVELOPE = regex(
    rb'\s*\{\s*"status"\s*:\s*"(?:error"\s*,\s*"errorType"|success"[^\[]{0,200}"resultType"\s*:\s*"(?:matrix|vector)")'
)
# With its keys sorted, an answer starts with its series too.
_BARE_SERIES = regex(rb'\s*(?:\{\s*"data"\s*:\s*)?(?:\{\s*"result"\s*:\s*)?\[?\s*' + SERIES_START.pattern)
_VALUES_FIRST = regex(rb'[^\[]{0,200}"result"\s*:\s*\[\s*\{\s*"values?"\s*:\s*\[[\s\[]*\d{10}[\d.]*\s*,\s*"')
_VALUES = regex(rb'\}\s*,\s*"(?:values?|timestamps)"\s*:\s*\[')
# A paste may start with the command that gave the answer.
_PASTED_ANSWER = regex(rb"(?:[^\n]{0,1000}\n){1,8}?" + _ENVELOPE.pattern)
_WHOLE_TEXT = regex(rb'\s*(?:# (?:HELP|TYPE) [a-zA-Z_:][\w:]* |\{__name__="|[\w:]*\{\w+=".*"\} =>)')
_SAMPLE_LINE = regex(
    rb"(?m)^"
    + LINE_FRAME.encode()
    + rb'(?:kube|kubelet|container|machine|node)_\w+\{\w+="[^\n]{0,4000}",?\}[ \t]+(?:=>|[\dN])'
)
# Grafana writes a time column and one for each series. Remarks may follow a size, but no log's message.
GRAFANA = regex(
    rb'(?:[^\n]{0,200}\n){0,4}?(?P<header>"? ?(?i:time) ?"?(?P<separator>[,;\t])'
    rb"(?P<logged>(?=[^\n]*(?i:message|msg|line|log|body|text|content|raw)))?[^\n]++)\n"
    rb'(?="?\d[\d:./ TZAPM+-]{8,32}+"?'
    rb'(?:(?P=separator) ?"?(?:-?\d[\d., eE+-]{0,30}?(?:[A-Za-z]{1,5}|%)?'
    rb'|undefined|null|NaN|(?i:n/a|[+-]?inf\w*)|#[A-Z/0!?]+)?"?'
    rb"(?=(?P=separator)|\r?\n|$))++"
    rb"(?:\r?(?:\n|$)|(?(logged)(?!)|(?:(?<=\d{7})|(?<=iB)|(?<=iB\"))[^\n]{0,100}(?:\n|$))))"
)


def starts_an_answer(head: bytes) -> bool:
    return bool(
        _ENVELOPE.match(head) or _VALUES_FIRST.match(head) or (_BARE_SERIES.match(head) and _VALUES.search(head))
    )


def form_of(head: bytes) -> Form | None:
    """Return the form of the metrics in a text that starts so. A paste may hold other things too.

    >>> form_of(b'{"status":"success","data":{"resultType":"matrix","result":[]}}')
    <Form.ANSWER: 'Prometheus JSON'>
    >>> form_of(b'{"status":"success","data":{"resultType":"streams","result":[]}}')
    """
    if starts_an_answer(head) or (b'"resultType"' in head and _PASTED_ANSWER.match(head)):
        return Form.ANSWER
    if _WHOLE_TEXT.match(head) or (b'="' in head and b'"}' in head and _SAMPLE_LINE.search(head)):
        return Form.TEXT
    return Form.GRAFANA if b"time" in head[:1000].lower() and GRAFANA.match(head) else None
