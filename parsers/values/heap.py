"""A runtime's heap ceiling, from a container's arguments and environment. Nothing else of them is kept."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from parsers.patterns import regex
from parsers.records.objects import Heap
from parsers.values.quantities import LARGEST

_MIB = 1 << 20
_XMX = regex(r"(?<![\w-])(?:-Xmx|-XX:MaxHeapSize=)(\d{1,15})([kKmMgGtT]?)(?![\w.])")
_XMS = regex(r"(?<![\w-])(?:-Xms|-XX:InitialHeapSize=)(\d{1,15})([kKmMgGtT]?)(?![\w.])")
_RAM_PERCENTAGE = regex(r"(?<![\w-])-XX:MaxRAMPercentage=(\d{1,3}(?:\.\d{1,6})?)(?![\w.])")
_OLD_SPACE = regex(r"(?<![\w-])--max[-_]old[-_]space[-_]size[= ](\d{1,9})(?![\w.])")
_GO_LIMIT = regex(r"(\d{1,18})(?:([KMGT])iB|B)?")
_HEX = regex(r"(?:0[xX])?([0-9a-fA-F]{1,15})")
# The JVM reads these itself, before its command line. Start scripts put the usual others on that line.
_JVM_EARLY = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")
_JVM_LATE = "_JAVA_OPTIONS"
ARGUMENTS = "arguments"
_STARTS_JAVA = regex(r"(?:\S*/)?(?:(?:ba|da|a)?sh +-\w*c +(?:exec +)?(?:\S*/)?)?java(?: |$)")
_JVM_SCRIPTS = regex(r"(?:\w+_)?(?:(?:JAVA|JVM|HEAP|CATALINA)_(?:\w+_)?(?:OPTS|OPTIONS|ARGS|FLAGS))(?:_APPEND)?")


def _bytes(number: str, letter: str | None) -> int | None:
    amount = int(number) << 10 * " KMGT".index((letter or " ").upper())
    return amount if 0 < amount <= LARGEST else None


def _jvm(line: str, variables: Mapping[str, str], has_command: bool) -> Heap | None:
    is_direct = has_command and _STARTS_JAVA.match(line)  # Then no start script passes its variables on.
    by_scripts = [
        name
        for name in sorted(variables)
        if name != _JVM_LATE and name not in _JVM_EARLY and _JVM_SCRIPTS.fullmatch(name)
        if not is_direct or re.search(rf"\$[({{]?{name}\b", line)
    ]
    own_line = line.partition(" -jar ")[0] if is_direct else line  # What follows is the application's.
    places = [(name, variables.get(name, "")) for name in (*_JVM_EARLY, *by_scripts)]
    places += [(ARGUMENTS, own_line), (_JVM_LATE, variables.get(_JVM_LATE, ""))]

    def last(flag: re.Pattern[str]) -> tuple[str, Any] | None:
        return next(((place, found[-1]) for place, text in reversed(places) if (found := flag.findall(text))), None)

    initial = _bytes(*given[1]) if (given := last(_XMS)) else None
    # The last of each flag wins, and an amount outranks a percentage.
    if amount := last(_XMX):
        return Heap("jvm", "-Xmx", _bytes(*amount[1]), None, initial, amount[0])
    if share := last(_RAM_PERCENTAGE):
        return Heap("jvm", "-XX:MaxRAMPercentage", None, float(share[1]), initial, share[0])
    return Heap("jvm", "-Xms", initial, None, initial, given[0]) if given else None


def _dotnet(variables: Mapping[str, str]) -> Heap | None:
    """Return the heap ceiling that .NET's variables set.

    .NET reads these variables as hexadecimal, with or without 0x.
    """
    for prefix in ("DOTNET_", "COMPlus_"):
        if found := _HEX.fullmatch(variables.get(f"{prefix}GCHeapHardLimit", "")):
            return Heap("dotnet", "DOTNET_GCHeapHardLimit", int(found[1], 16) or None)
        if found := _HEX.fullmatch(variables.get(f"{prefix}GCHeapHardLimitPercent", "")):
            return Heap("dotnet", "DOTNET_GCHeapHardLimitPercent", percent=float(min(int(found[1], 16), 100)))
    return None


def heap_ceiling(command: Sequence[str], arguments: Sequence[str], variables: Mapping[str, str]) -> Heap | None:
    """Return the ceiling that a JVM, Node.js, Go or .NET process would run with.

    >>> heap_ceiling(["java"], ["-Xmx1g"], {"JAVA_TOOL_OPTIONS": "-Xmx256m"}).limit_bytes
    1073741824
    >>> heap_ceiling([], [], {"DOTNET_GCHeapHardLimit": "10000000"}).limit_bytes
    268435456
    """
    line = " ".join([*command, *arguments])
    if sizes := _OLD_SPACE.findall(f"{variables.get('NODE_OPTIONS', '')} {line}"):
        place = ARGUMENTS if _OLD_SPACE.search(line) else "NODE_OPTIONS"
        heap: Heap | None = Heap("node", "--max-old-space-size", int(sizes[-1]) * _MIB or None, place=place)
    elif found := _GO_LIMIT.fullmatch(variables.get("GOMEMLIMIT", "")):
        heap = Heap("go", "GOMEMLIMIT", _bytes(*found.groups()))
    else:
        heap = _jvm(line, variables, bool(command)) or _dotnet(variables)
    return heap if heap and (heap.limit_bytes or heap.percent) else None


def as_setting(heap: Heap) -> tuple[str, str]:
    """Return a variable, or ARGUMENTS, with a value that gives this ceiling and says nothing else.

    >>> as_setting(Heap("jvm", "-Xmx", 1 << 30, place="JAVA_OPTS"))
    ('JAVA_OPTS', '-Xmx1073741824')
    """
    amount = heap.limit_bytes or 0
    if heap.runtime == "jvm":
        ceiling = f"{heap.setting}{amount}" if amount else f"-XX:MaxRAMPercentage={heap.percent:g}"
        return heap.place or ARGUMENTS, f"{ceiling} -Xms{heap.initial_bytes}" if heap.initial_bytes else ceiling
    if heap.runtime == "node":
        return heap.place or ARGUMENTS, f"{heap.setting}={amount // _MIB}"
    return heap.setting, str(amount) if heap.runtime == "go" else f"{amount or int(heap.percent or 0):#x}"
