"""A runtime's heap ceiling, from a container's arguments and environment. Nothing else of them is kept."""

from collections.abc import Iterable, Mapping

from parsers.patterns import regex
from parsers.records.objects import Heap
from parsers.values.quantities import LARGEST

_MIB = 1 << 20
_XMX = regex(r"(?<![\w-])(?:-Xmx|-XX:MaxHeapSize=)(\d{1,15})([kKmMgGtT]?)(?![\w.])")
_RAM_PERCENTAGE = regex(r"(?<![\w-])-XX:MaxRAMPercentage=(\d{1,3}(?:\.\d{1,6})?)(?![\w.])")
_OLD_SPACE = regex(r"(?<![\w-])--max[-_]old[-_]space[-_]size[= ](\d{1,9})(?![\w.])")
_GO_LIMIT = regex(r"(\d{1,18})(?:([KMGT])iB|B)?")
_HEX = regex(r"(?:0[xX])?([0-9a-fA-F]{1,15})")
# The JVM reads these itself, before its command line. Start scripts put the usual others on that line.
_JVM_EARLY = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")
_JVM_LATE = "_JAVA_OPTIONS"
_JVM_SCRIPTS = regex(r"(?:\w+_)?(?:(?:JAVA|JVM|HEAP|CATALINA)_(?:\w+_)?(?:OPTS|OPTIONS|ARGS|FLAGS))(?:_APPEND)?")


def _bytes(number: str, letter: str | None) -> int | None:
    amount = int(number) << 10 * " KMGT".index((letter or " ").upper())
    return amount if 0 < amount <= LARGEST else None


def _jvm(line: str, variables: Mapping[str, str]) -> Heap | None:
    by_scripts = [variables[name] for name in sorted(variables) if name != _JVM_LATE and _JVM_SCRIPTS.fullmatch(name)]
    early = [variables.get(name, "") for name in _JVM_EARLY]
    options = " ".join([*early, *by_scripts, line, variables.get(_JVM_LATE, "")])
    # The last of each flag wins, and an amount outranks a percentage.
    if amounts := _XMX.findall(options):
        return Heap("jvm", "-Xmx", _bytes(*amounts[-1]))
    if shares := _RAM_PERCENTAGE.findall(options):
        return Heap("jvm", "-XX:MaxRAMPercentage", percent=float(shares[-1]))
    return None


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


def heap_ceiling(arguments: Iterable[str], variables: Mapping[str, str]) -> Heap | None:
    """Return the ceiling that a JVM, Node.js, Go or .NET process would run with.

    >>> heap_ceiling(["java", "-Xmx1g"], {"JAVA_TOOL_OPTIONS": "-Xmx256m"}).limit_bytes
    1073741824
    >>> heap_ceiling([], {"DOTNET_GCHeapHardLimit": "10000000"}).limit_bytes
    268435456
    """
    line = " ".join(arguments)
    if sizes := _OLD_SPACE.findall(f"{variables.get('NODE_OPTIONS', '')} {line}"):
        heap: Heap | None = Heap("node", "--max-old-space-size", int(sizes[-1]) * _MIB or None)
    elif found := _GO_LIMIT.fullmatch(variables.get("GOMEMLIMIT", "")):
        heap = Heap("go", "GOMEMLIMIT", _bytes(*found.groups()))
    else:
        heap = _jvm(line, variables) or _dotnet(variables)
    return heap if heap and (heap.limit_bytes or heap.percent) else None


def as_variable(heap: Heap) -> tuple[str, str]:
    """Return a variable that gives this ceiling and says nothing else.

    >>> as_variable(Heap("jvm", "-Xmx", 1 << 30))
    ('JAVA_TOOL_OPTIONS', '-Xmx1073741824')
    """
    amount = heap.limit_bytes or 0
    if heap.runtime == "jvm":
        return _JVM_EARLY[0], f"-Xmx{amount}" if amount else f"-XX:MaxRAMPercentage={heap.percent:g}"
    if heap.runtime == "node":
        return "NODE_OPTIONS", f"{heap.setting}={amount // _MIB}"
    return heap.setting, str(amount) if heap.runtime == "go" else f"{amount or int(heap.percent or 0):#x}"
