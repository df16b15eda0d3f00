"""Quoted lines, made short enough to read. Only whole fields go, so no value comes to stand beside another's key."""

import re

from reports.parts import Citation
from reports.spelling import printable

_LONGEST_NAME = 32
_LONG_ID = re.compile(r"(?<![0-9a-f])([0-9a-f]{12})[0-9a-f]{52}(?![0-9a-f])")
_ESCAPED_QUOTE = re.compile(r'\\+"')
_ESCAPED_SIGN = re.compile(r"\\+u00(3[ce]|26)")  # Go's encoder escapes these three.
_CLOSES_FIRST = re.compile(r'[^"]*[\w.)\]]"(?: |$)')
# A cgroup's parents, which systemd repeats at the start of a pod's own name.
_CGROUP_PATH = re.compile(r"(?<=_memcg=)/[^\s,=]+(?=/[^\s,=/]+(?:[\s,]|$))")
_SLICE_PARENTS = re.compile(r"(?<=_memcg=\.\.\.)/kubepods(?:-[a-z]+)?(?=-pod)")
# Fields that decide nothing, each with the separator before it. One that another's text was glued to stays.
_NOISE = re.compile(
    r"(?:,(?:nodemask=\(null\)|cpuset=[\w./-]+|mems_allowed=\d+(?:-\d+)?)(?=,[a-z_]+[=,])"
    r"| (?:total-vm:\d+kB,|file-rss:\d{1,3}kB,|shmem-rss:0kB,|UID:\d+|pgtables:\d+kB|runtimeHandler=\"\")(?= |$))+"
)


def place(cited: Citation) -> str:
    """Say where a line is, in full."""
    return f"{cited.source}:{cited.line}" if cited.line else f"{cited.source} {cited.pointer or ''}".rstrip()


def short_place(cited: Citation) -> str:
    name = re.split(r"[/!]", cited.source)[-1]
    name = printable(name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}")
    return f"{name}:{cited.line}" if cited.line else name


def readable(line: str) -> str:
    r"""Return a line without the escapes of the JSON around it, and with the quotation marks that its excerpt cut.

    >>> readable(r'failed in a row\" err=\"usage \u003e limit')
    '"failed in a row" err="usage > limit"'
    """
    text = _ESCAPED_SIGN.sub(lambda found: chr(int(found[1], 16)), _ESCAPED_QUOTE.sub('"', printable(line)))
    if _CLOSES_FIRST.match(text):
        text = f'"{text}'
    return f'{text}"' if text.count('"') % 2 else text


def shortened(line: str, most_characters: int | None = None) -> str:
    """Return a line without its noise. Three dots stand wherever something was left out.

    >>> shortened("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),oom_memcg=/a/b,task_memcg=/a/b/c,pid=5")
    'oom-kill:constraint=CONSTRAINT_MEMCG,...,oom_memcg=.../b,task_memcg=.../c,pid=5'
    """
    text = readable(" ".join(line.split()))
    text = _NOISE.sub(lambda found: f"{found[0][0]}...", text)
    text = _SLICE_PARENTS.sub("", _CGROUP_PATH.sub("...", text))
    text = _LONG_ID.sub(r"\1...", text).removesuffix(",")
    if most_characters is None or len(text) <= most_characters:
        return text
    last_gap = max(text.rfind(" ", 0, most_characters), text.rfind('",', 0, most_characters) + 1)
    return readable(f"{text[:last_gap]} ...") if last_gap > 0 else text
