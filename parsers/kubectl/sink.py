"""Where the readers of objects put their records, and how they cite them."""

from typing import Any

from parsers.kubectl.tree import Word
from parsers.records.common import Channel, Kind, Origin
from parsers.records.messages import message_of
from parsers.records.node_logs import Mention, Topic
from parsers.records.sources import FileError, Records
from parsers.wordings.events import WATCHED_REASONS
from parsers.wordings.wording import Fields
from parsers.wordings.wrapping import EXCERPT_CHARS, as_written

_ROW_CHARS = 400
_PODS_MENTIONED = 200  # In one source. Further mentions are counted without their pod.


class Sink:
    """Takes one source's records."""

    def __init__(self, source: str, records: Records) -> None:
        self.source, self.records = source, records
        self.formats: dict[str, None] = {}
        self.events = 0
        self._unknown_events = 0
        self._mentions: dict[tuple[Topic, str | None], Mention] = {}

    def cite(self, pointer: str, said: str, value: Any = None) -> Origin:
        """Cite a pasted value by its line, and any other by its place in the document."""
        if isinstance(value, Word):
            quoted = (
                value.written if len(value.written) < 80 else as_written(said.partition(": ")[2] or said, value.written)
            )
            return Origin(self.source, value.line, None, quoted)
        return Origin(self.source, None, pointer or "/", said[:EXCERPT_CHARS])

    def cite_row(self, number: int, text: str) -> Origin:
        return Origin(self.source, number, None, text.strip()[:_ROW_CHARS])

    def say(self, fields: Fields, channel: Channel, origin: Origin) -> None:
        position = origin.line or len(self.records.messages)
        self.records.messages.append(message_of({**fields, "channel": channel, "origin": origin, "position": position}))

    def mention(self, topic: Topic, origin: Origin, pod: str | None = None) -> None:
        """Count a line that speaks of something in unknown words. The first of each topic and pod is cited."""
        if (topic, pod) not in self._mentions and len(self._mentions) >= _PODS_MENTIONED:
            pod = None
        if not (known := self._mentions.get((topic, pod))):
            position = origin.line or len(self.records.messages)
            known = self._mentions[topic, pod] = Mention(
                Kind.MENTION, Channel.TABLE, origin, position, pod=pod, topic=topic
            )
            self.records.messages.append(known)
        known.count = (known.count or 0) + 1

    def event(self, subject: Fields, reason: str | None, reading: tuple[Fields, str] | None, origin: Origin) -> None:
        """Add an event from any rendering."""
        self.events += 1
        if reading:
            self.say({**subject, **reading[0]}, Channel.EVENT, origin)
        elif reason in WATCHED_REASONS and not self._unknown_events:
            self._unknown_events += 1
            what = f"has a {reason} event whose message is cut or has an unknown wording; it may hide an incident"
            self.records.problems.append(FileError(self.source, what, origin.line))
