"""Take the wrapping off a text log line: journal, syslog, dmesg, klog and logrus, in any nesting.

Stamps are searched for, not anchored, so grep's prefixes, line numbers and quote marks fall away unread.
"""

import re
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from parsers.patterns import regex
from parsers.records.common import Channel, Stamp
from parsers.values import stamps
from parsers.wordings.wording import unescape


class Entry(Struct, gc=False):
    """A log message with what its envelopes said. `format` is None where it had none."""

    text: str
    format: str | None = None
    stamp: Stamp | None = None
    inner: Stamp | None = None
    uptime_us: int | None = None
    delta_us: int | None = None
    host: str | None = None
    program: str | None = None
    boot: str | None = None
    go_file: str | None = None


_KLOG = r"(?:\b[IWEF]|^\W{0,3})(?P<klog>[01]\d[0-3]\d \d\d:\d\d:\d\d\.\d+) +\d+ (?P<go_file>[\w?.-]+):\d+\] ?"
_UPTIME = r"\[ *(?P<plus>\+)?(?P<uptime>\d{1,10}\.\d{3,9}) ?(?:< *[\d.]+ ?>)?\] ?(?:\[ *[TC]\d+\] ?)?"
_LOGRUS = r'time="(?P<logrus>[^"]{19,40})" level=\w+ msg="?'
_OUTER = (
    rf"{_UPTIME}|{_KLOG}|{_LOGRUS}"
    rf"|\[(?P<bracketed>(?:[^\W\d]{{1,9}}\.? +)?{stamps.SYSLOG} \d{{4}}|{stamps.ISO}"
    rf"|[^\W\d]{{3,5}}\.? ?\d\d? \d\d:\d\d)\]:? ?"
    rf"|(?<![\w.])(?:<\d{{1,3}}>(?P<rfc5424>1 )?)?(?P<wall>{stamps.ISO}|{stamps.SYSLOG}(?: \d{{4}}(?= ))?)[ \t]+"
    r"|^(?P<unix>1\d{9}\.\d{6}) |^\W{0,2}\d{1,3},\d+,(?P<kmsg>\d{1,16}),[-c+][^;]{0,40};"
)
_SEARCH = regex(_OUTER)
# Every envelope holds one of these. On a table's row, looking for them fails much sooner.
_HAS_TIME = regex(r":\d\d|\.\d{3,9} ?[<\]]|\.\d{6} |,\d+,\d")
_INNER = regex(rf" *(?:{_UPTIME}|{_KLOG}|{_LOGRUS})")
_SENDER = regex(
    r"(?:(?P<host>[\w*<][\w.*<>-]*+) ++(?:[a-z]++\.[a-z]++ ++)?)?"
    r"(?P<program>[\w(/][\w./@()-]*+)(?P<pid>\[\d+\])?:(?: |$)"
)
_BARE_SENDER = regex(r"(?:(?P<host>[\w][\w.-]*) )?(?P<program>kernel|[\w.-]+(?=\[\d+\]))(?:\[\d+\])?: ")
_RFC5424 = regex(r"(?P<host>\S+) (?P<program>\S+) \S+ \S+ (?:-|(?:\[[^\]]*\])+) ")
_LABELS = regex(r'\{(?:\w+="[^"]*",? ?)*\} +')
_LABEL_HOST = regex(r'\b(?:node_name|nodename|hostname|node|host)="([^"]+)"')
_CONTAINER_OUTPUT = regex(r"std(?:out|err) [FP] ")
_TALOS = regex(r"^(?:(\S+): +)?\w+: +\w+: +$")
_GO_FILE = regex(r"(\w+\.go):\d+\] ")
_DECORATION = r"[\s>`│|*]*(?:\S{1,200}?[:-](?:\d+[:-])?|\d+\s+|\w+ *: *\w+ *: |\S+: +\w+: +\w+: +|\w{3} )?\s*(?:<\d+>)?"
_LEADS_TO_STAMP = regex(_DECORATION)
_GLUED = regex(
    rf"""(?<!["'=]){stamps.SYSLOG} \S+ [\w.-]+(?:\[\d+\])?: |(?<!["'=])[IWEF]\d{{4}} [\d:.]{{15}} +\d+ \w+\.go:\d+\] """
    rf"|\[ *\d+\.\d{{6}}\] |\[[^\W\d]{{1,9}}\.? +{stamps.SYSLOG} \d{{4}}\] "
)
_HAS_CLOCK = regex(r":\d\d:\d\d|\.\d{6}\] ")  # As all of those do. It fails much sooner.
_KERNEL = " kernel: "
_TYPOGRAPHY = str.maketrans("“”‘’\xa0", "\"\"'' ")
_CUT = regex(r"[\w/.:-]*(?:>|…|\.\.\.|\$)[\s`]*$")

_PROGRAMS = (
    (Channel.KERNEL, r"kernel|vmunix|dmesg|kmsg"),
    (
        Channel.KUBELET,
        r"kubelet|kubelite|k3s|rke2|k0s|hyperkube|kubenswrapper|openshift|origin-node|microshift|localkube",
    ),
    (Channel.RUNTIME, r"containerd|crio|conmon|docker"),
    (Channel.DAEMON, r"systemd|earlyoom|^init"),
    (Channel.CONTROLLER, r"kube-controller|kube-scheduler|descheduler|node-problem"),
)
_KUBELET_FILES = regex(
    r"(?:kubelet|kuberuntime|reconciler|pod_|eviction_|image_gc|container_|remote_|operation_|prober|status_manager|"
    r"scope|dns|generic|topology_manager|memory_manager|cpu_manager|state_mem|volume_manager|cadvisor|cri_stats|oom_w)"
)


@lru_cache(maxsize=512)
def speaker(program: str | None, go_file: str | None, format_: str | None) -> Channel | None:
    """Return which of a node's components wrote an entry, as far as its envelope tells."""
    if go_file and _KUBELET_FILES.match(go_file):
        return Channel.KUBELET
    if program:
        channel = next((channel for channel, names in _PROGRAMS if re.search(names, program)), None)
        # k3s and its like hold the whole control plane under one name.
        return Channel.CONTROLLER if channel is Channel.KUBELET and "kubelet" not in program else channel
    return {"dmesg": Channel.KERNEL, "logrus": Channel.RUNTIME}.get(format_ or "")


def _microseconds(seconds: str) -> int:
    whole, _, fraction = seconds.partition(".")
    return int(whole + fraction[:6].ljust(6, "0"))


def _take_inner(entry: Entry, found: re.Match[str], line: str) -> None:
    rest = line[found.end() :]
    if uptime := found["uptime"]:
        if found["plus"]:
            entry.delta_us = _microseconds(uptime)
        else:
            entry.uptime_us = _microseconds(uptime)
        entry.format, entry.text = entry.format or "dmesg", rest
    elif klog := found["klog"]:
        entry.inner, entry.go_file = stamps.stamp(klog), found["go_file"]
        entry.format, entry.text = entry.format or "klog", rest
    else:
        entry.inner = stamps.stamp(found["logrus"])
        entry.format, entry.text = entry.format or "logrus", unescape(rest)


def open_inner(entry: Entry) -> Entry:
    """Take off the writer's own header, which any outer envelope may hold."""
    if found := _INNER.match(entry.text):
        _take_inner(entry, found, entry.text)
    return entry


def _take_sender(entry: Entry, is_kernel_stamp: bool) -> None:
    if not (found := _SENDER.match(entry.text)):
        return
    program = found["program"]
    # Messages start with "word: " too, so a bare word counts only after a host or if it is a known program.
    if found["pid"] or program == "kernel" or (not is_kernel_stamp and (found["host"] or speaker(program, None, None))):
        entry.host, entry.program, entry.text = found["host"], program, entry.text[found.end() :]
        entry.format = "journal" if entry.uptime_us is not None or entry.stamp else entry.format


def _take_wall(entry: Entry, found: re.Match[str]) -> None:
    written = found["wall"]
    entry.stamp = stamps.stamp(written) if written else stamps.epoch(_microseconds(found["unix"]))
    is_dmesg = bool(written) and "," in written[19:20] and "T" in written
    entry.format = "dmesg" if is_dmesg else "stamped"
    if found["rfc5424"] and (header := _RFC5424.match(entry.text)):
        entry.host, entry.program, entry.text = header["host"], header["program"], entry.text[header.end() :]
        entry.format = "journal"
    elif entry.text[:1] == "{" and (labels := _LABELS.match(entry.text)):
        host = _LABEL_HOST.search(labels[0])
        inner = unwrap(entry.text[labels.end() :], 0)
        entry.host, entry.program, entry.text = host[1] if host else inner.host, inner.program, inner.text
        entry.inner, entry.go_file, entry.uptime_us, entry.format = inner.inner, inner.go_file, inner.uptime_us, "loki"
    elif entry.text[:3] == "std" and (output := _CONTAINER_OUTPUT.match(entry.text)):
        entry.program, entry.text, entry.format = "container output", entry.text[output.end() :], "container log"
    else:
        _take_sender(entry, is_dmesg)


@lru_cache(maxsize=4)
def _kernels(envelope: str) -> Entry | None:
    """Return the entry of a kernel line with this envelope.

    The dozens of lines of an OOM report share one journal envelope.
    """
    entry = _unwrap(envelope, len(envelope))
    return entry if entry.program == "kernel" and entry.stamp and not entry.text else None


def unwrap(line: str, message_at: int = 100) -> Entry:
    """Split a line into its envelopes and message. No envelope starts after `message_at`."""
    at = line.find(_KERNEL, 0, max(0, message_at)) + len(_KERNEL)
    if at > len(_KERNEL) and (known := _kernels(line[:at])):
        return open_inner(replace(known, text=line[at:]))
    return _unwrap(line, message_at)


def _unwrap(line: str, message_at: int) -> Entry:
    if message_at > 14 and line[: message_at - 4].isspace():  # A record's further line. No envelope is that short.
        return Entry(line)
    message_at = message_at if message_at > 0 else 0
    found = _HAS_TIME.search(line, 0, message_at + 120) and _SEARCH.search(line, 0, message_at + 120)
    if not found or found.start() > message_at:
        entry = Entry(line)
        if ": " in line and (sender := _BARE_SENDER.search(line, 0, message_at + 40)):
            entry.program, entry.text, entry.format = sender["program"], line[sender.end() :], "journal"
            entry.host = sender["host"] if not line[: sender.start()].strip() else None
        if ".go:" in line and (go_file := _GO_FILE.search(line, 0, message_at + 40)):
            entry.go_file, entry.format = go_file[1], entry.format or "klog"
        return entry
    entry = Entry(line[found.end() :])
    if found["wall"] or found["unix"]:
        _take_wall(entry, found)
        return open_inner(entry)
    if written := found["bracketed"]:
        entry.stamp, entry.format = stamps.stamp(written), "dmesg"
        if talos := _TALOS.match(line[: found.start()]):
            entry.host, entry.program = talos[1], "talos kernel"
    elif found["kmsg"]:
        entry.uptime_us, entry.format = int(found["kmsg"]), "dmesg"
        entry.text = entry.text.replace("\\x0a", "\n")
    else:
        _take_inner(entry, found, line)
        if found.start() > 6 and (sender := _BARE_SENDER.search(line, 0, found.start())):
            entry.program = sender["program"]
            entry.host = sender["host"] if not line[: sender.start()].strip() else None
        elif found["uptime"] and not found["plus"]:
            _take_sender(entry, is_kernel_stamp=True)
            return open_inner(entry) if entry.program else entry
    return entry


def is_log_line(line: str) -> bool:
    """Tell a log's line from a line of kubectl output, which may hold a date too."""
    found = _HAS_TIME.search(line, 0, 260) and _SEARCH.search(line, 0, 260)
    if not found:
        return False
    if found["klog"] or found["logrus"]:
        return (
            not line[: found.start()].lstrip().startswith(("message:", "Message:", '"message"', "Warning ", "Normal "))
        )
    return bool(_LEADS_TO_STAMP.fullmatch(line, 0, found.start())) and unwrap(line, found.start()).format != "stamped"


def uncut(text: str) -> str:
    """Drop a last word that a pager cut: its digits are no number."""
    if text[-3:].rstrip("` ").endswith((">", "…", "..", "$")) and not text.endswith("processes..."):
        cut = _CUT.search(text, max(0, len(text) - 400))
        if cut and text[: cut.start()].strip(" [(<"):
            return text[: cut.start()] + ("…" if "/" in cut[0] else "")
    return text


def unglued(entry: Entry) -> list[Entry]:
    """Split log lines that a paste ran together. Where one was cut short, its last digits are no number."""
    text, tail = entry.text, entry.text[20:]
    may_be_glued = ("] " in tail or "]: " in tail or "kernel: " in tail) and _HAS_CLOCK.search(tail)
    if not may_be_glued or not (found := list(_GLUED.finditer(text, 20))):
        return [entry]
    starts = [match.start() for at, match in enumerate(found) if not at or match.start() > found[at - 1].end() + 1]
    parts = [text[start:end] for start, end in pairwise([0, *starts, len(text)])]
    parts = [*(part.rstrip("0123456789 ") for part in parts[:-1]), parts[-1]]
    return [replace(entry, text=parts[0]), *(unwrap(part, 0) for part in parts[1:])]


def plain_quotes(text: str) -> str:
    """Undo what word processors and web forms do to quotes."""
    if text.isascii() and "&quot;" not in text:
        return text
    return text.replace("&quot;", '"').translate(_TYPOGRAPHY)
