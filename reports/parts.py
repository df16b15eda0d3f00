"""The small parts that findings, problems and checks share."""

from typing import Literal

from msgspec import Struct


class Citation(Struct, frozen=True):
    """Quoted evidence. `line` is 1-based; without one, `pointer` gives the place in a document."""

    source: str
    line: int | None
    pointer: str | None
    text: str
    time: str | None = None  # Only a problem's proof has it, where its line has a calendar time.


class Missing(Struct, frozen=True):
    """Evidence that would settle an open question, and the command that collects it."""

    what: str
    command: str
    needs: Literal["node", "pod"] | None = None  # What the command runs on, or asks about.


class Detail(Struct, frozen=True):
    """One labelled step of the reasoning."""

    label: str
    text: str
