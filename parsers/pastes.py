"""Split text that is no log into blocks, and give each block to the reader of its format.

Each reader takes the lines that it understands and hands on the rest, so no line has two owners.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache

from parsers.documents import DocumentReader
from parsers.exports.node_tools import read_node_tools
from parsers.kubectl.describe import Description, descriptions
from parsers.kubectl.event_rows import read_bare_messages, read_event_rows, scheduled_in
from parsers.kubectl.fragments import fragment_trees
from parsers.kubectl.tables import Asked, RowReader
from parsers.kubectl.tree import Line, Tree, Word, branch, branches, text
from parsers.logs.envelopes import is_log_line
from parsers.objects import ObjectReader
from parsers.patterns import regex
from parsers.wordings import kubelet_config
from parsers.wordings.wording import NAME, Fields

_FRAME = regex(
    r"(?:\s*(?:> ?)+|\s*[│┃] ?|(?:[\w./-]+\.\w{3,4}[:-])?\d{1,7}[:-](?!\d\d[:-])|[\w./-]+\.(?:txt|log|yaml|json"
    r"|out)[:-])?"
)
_PROMPT = regex(
    r"[^\"'=]{0,100}?(?:^|[$#] *|[%>❯➜~] +|^\s*`?)(?:sudo +)?(?:(?:microk8s|k3s|minikube)[ .])?(kubectl|oc|k|journalctl"
    r"|dmesg|cat|grep|df|du|crictl|docker) (.*)"
)
_PROGRAM = regex(r"(?:ctl|oc|k|dmesg|cat|grep|df|du|docker) ")
_EVENT_ROW = regex(r"(?:[a-z0-9-]++ ++){1,2}(?:Normal|Warning) ")
_DIVIDER = regex(r"\s*(?:```|~~~|==> .* <==|</?(?:details|pre|code)>|\{(?:code|noformat))")
_JSON_LOG = regex(r'\{(?=.{0,400}"(?:level|severity)": ?")(?=.{0,400}"(?:msg|message)": ?")')
_ELISION = regex(r"\s*[\[(<#]? ?(?:\.{2,}|…|snip)[\])> .,]*$")
_OPENS_A_DOCUMENT = ("{", "[", "apiVersion:", "kind:")
_YAML_KEY = regex(r"\s*(?:- )?[a-z][\w./-]*:(?: |$)")
_TARGET = regex(
    rf"(?:(?:get|describe) +(?:(?P<pod>pods?|po)|(?P<node>nodes?|no))[ /]|(?P<drain>drain)) *(?P<name>{NAME})?"
    rf"(?P<more> +{NAME})?"
)
_VALUE_FLAGS = regex(
    r" +(?:-[nolc] *=?|--(?:namespace|output|selector|context|kubeconfig|field-selector)[ =])\S+| +-\S+"
)
_BACK_OFF = regex(
    rf"restarting failed container=(?P<container>{NAME})\s+"
    rf"pod=(?P<pod>{NAME})_(?P<namespace>{NAME})\((?P<uid>[0-9a-f-]+)\)"
)
_WORKING_FOLDER = regex(r"[: ](/[\w./-]*) ?\]?[#$] ")
_NAMESPACE = regex(rf" (?:-n|--namespace)[ =]?({NAME})")


def _plain(line: str) -> str:
    """Take off what chat, mail, grep and terminal frames put around a line."""
    line = line.rstrip("\r").replace("\xa0", " ")
    if frame := _FRAME.match(line):
        line = line[frame.end() :]
    if line.endswith(("│", "┃")):
        line = line[:-1].rstrip()
    if "`" in line and not _DIVIDER.match(line):
        line = line.rstrip("` ").removeprefix("`")
    return line.replace("**", "") if line.lstrip().startswith("**") else line


def _asked(line: str, program: str, arguments: str) -> Asked:
    if program not in ("kubectl", "oc", "k"):
        folder = _WORKING_FOLDER.search(line)
        return Asked(is_a_command=True, program=program, arguments=arguments, folder=folder[1] if folder else None)
    command = f" {arguments.partition('|')[0]}"
    namespace = _NAMESPACE.search(command)
    asked = Asked(namespace[1] if namespace else None, is_a_command=True)
    if target := _TARGET.search(_VALUE_FLAGS.sub("", command)):
        asked.kind = "Pod" if target["pod"] else "Node"
        asked.name = target["name"] if not target["more"] else None
    return asked


@lru_cache(maxsize=4096)
def _parted(written: str) -> str | Asked:
    """Return a line without its frame or, if it parts two blocks, what it asks for."""
    line = _plain(written)
    if line.startswith("  ") and "$ " not in line[:12]:
        return Asked() if _DIVIDER.match(line) else line
    if _EVENT_ROW.match(line):
        return line
    if _PROGRAM.search(line, 0, 130) and (prompt := _PROMPT.match(line)):
        return _asked(line, *prompt.groups())
    is_logged = line[:1] not in " -" and (is_log_line(line) or _JSON_LOG.match(line))
    return Asked() if is_logged or _DIVIDER.match(line) else line


def _blocks(lines: Sequence[Line]) -> Iterator[tuple[Asked, list[Line]]]:
    asked = Asked()
    block: list[Line] = []
    for number, written in lines:
        if isinstance(line := _parted(written), str):
            if block or line.strip():
                block.append((number, line))
        elif block:
            yield asked, block
            asked, block = line, []
        elif line.is_a_command:
            asked = line
    if block:
        yield asked, block


def _name_as_asked(tree: Tree, asked: Asked, is_alone: bool) -> None:
    if asked.kind and is_alone:
        tree.setdefault("kind", asked.kind)
    if isinstance(metadata := tree.setdefault("metadata", {}), dict) and tree.get("kind") == asked.kind:
        if is_alone and asked.name:
            metadata.setdefault("name", asked.name)
        metadata.setdefault("namespace", asked.namespace)


def _lines_of(value: object) -> Iterator[int]:
    if isinstance(value, Word):
        yield from range(value.line, value.last_line + 1)
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _lines_of(part)


def _read_documents(documents: DocumentReader, block: list[Line]) -> list[Line]:
    """Read the whole JSON and YAML objects in a block, and return the other lines."""
    rest: list[Line] = []
    done = 0
    for at in [at for at, (_, line) in enumerate(block) if line.lstrip().startswith(_OPENS_A_DOCUMENT)]:
        if at < done:
            continue
        number, line = block[at]
        word, indent = line.strip(), line[: len(line) - len(line.lstrip())]
        end = at
        if word in ("{", "["):
            closing = indent + {"{": "}", "[": "]"}[word]
            end = next((i + 1 for i in range(at, len(block)) if block[i][1].rstrip(" ,") == closing), len(block))
        elif word.startswith(("apiVersion:", "kind:")) and not (at and _YAML_KEY.match(block[at - 1][1])):
            ends = (
                i for i in range(at, len(block)) if not re.match(rf"{indent}(?:[\s#-]|[a-z]\w*:|$|\.\.\.)", block[i][1])
            )
            end = next(ends, len(block))
        rest += block[done:at]
        part = block[at : max(end, at + 1)]
        body = "\n".join(line for _, line in part)
        is_whole = end > at and not any(_ELISION.match(line) for _, line in part)
        if not is_whole or not (
            documents.read_json(body.rstrip(" ,").encode(), f"line {number}#")
            if word in ("{", "[")
            else documents.read_yaml(textwrap.dedent(body), f"line {number}#")
        ):
            rest += part
        done = at + len(part)
    return rest + block[done:]


def _read_description(objects: ObjectReader, description: Description) -> Fields:
    """Read a described object, and return the subject of the events listed under it."""
    tree, pods = description.tree, objects.records.pods
    is_a_pod = tree.get("kind") == "Pod" and "involvedObject" not in tree
    if is_a_pod and not text(tree["metadata"], "name") and (scheduled := scheduled_in(description.rest)):
        tree["metadata"] |= {"name": scheduled["pod"], "namespace": scheduled.get("namespace")}
        tree.setdefault("spec", {}).setdefault("nodeName", scheduled.get("node"))
    if objects.read(tree):
        objects.formats["describe"] = None
    if tree.get("kind") == "Node":
        return {"node": text(branch(tree, "metadata"), "name")}
    if not is_a_pod:
        return {}
    pod = pods[-1]
    pod.has_metadata = description.has_whole_head
    subject = {"node": pod.node, "namespace": pod.namespace, "pod": pod.pod, "snapshot": pod.snapshot}
    return subject if pod.node else subject | {"node": scheduled_in(description.rest).get("node")}


def _name_by_back_off(tree: Tree) -> None:
    """Name a status that has lost its names. The kubelet writes them into the message of a crash loop."""
    statuses = branches(branch(tree, "status"), "containerStatuses")
    states = (branch(branch(statuses[0], slot), "waiting") for slot in ("state", "someState") if len(statuses) == 1)
    if found := next(filter(None, (_BACK_OFF.search(text(state, "message") or "") for state in states)), None):
        statuses[0].setdefault("name", found["container"])
        tree["metadata"] = {"name": found["pod"], "namespace": found["namespace"], "uid": found["uid"]} | {
            key: value for key, value in branch(tree, "metadata").items() if value
        }


def _read_fragments(objects: ObjectReader, lines: list[Line], asked: Asked) -> list[Line]:
    trees = fragment_trees(lines)
    taken: set[int] = set()
    for tree in trees:
        _name_as_asked(tree, asked, len(trees) == 1)
        _name_by_back_off(tree)
        before = len(objects.records.messages)
        if objects.read(tree) and len(objects.records.messages) > before:
            objects.formats["fragment"] = None
            taken.update(_lines_of(tree))
    return [line for line in lines if line[0] not in taken]


def _read_flags(objects: ObjectReader, lines: list[Line]) -> list[Line]:
    rest = []
    for number, line in lines:
        if flags := "--" in line and list(kubelet_config.from_flags(line, objects.source, number)):
            objects.records.settings += flags
            objects.formats["kubelet flags"] = None
        else:
            rest.append((number, line))
    return rest


def _read_block(documents: DocumentReader, block: list[Line], asked: Asked) -> Iterator[Line]:
    """Read a block, and yield the lines that no reader takes."""
    objects, rows = documents.objects, RowReader(documents.objects, asked)
    described = list(descriptions(_read_documents(documents, block)))
    for description in described:
        subject: Fields = {}
        rest = description.lines
        if description.tree.keys() - {"metadata"} or description.has_events:
            _name_as_asked(description.tree, asked, len(described) == 1)
            subject = _read_description(objects, description)
            rest = description.rest if subject else _with_headings(description)
        elif asked.kind == "Node" and asked.name and len(described) == 1:
            subject = {"node": asked.name}
        rest = read_event_rows(objects, rest, subject, asked.namespace)
        rest = read_node_tools(objects, rows.read(rest), asked)
        rest = _read_flags(objects, _read_fragments(objects, rest, asked))
        yield from read_bare_messages(objects, rest, subject)


def _with_headings(description: Description) -> list[Line]:
    """Return a description's lines with its event headings kept.

    Where no object is shown, each "Events:" is all that parts one object's events from the next's.
    """
    return sorted([*description.rest, *(line for line in description.lines if line[1].strip() == "Events:")])


def read_paste(documents: DocumentReader, lines: Sequence[Line]) -> set[int]:
    """Read kubectl's output among these lines, and return the numbers of those that it takes up."""
    taken: set[int] = set()
    for asked, block in _blocks(lines):
        rest = [number for number, _ in _read_block(documents, block, asked)]
        taken |= {number for number, _ in block}.difference(rest)
    return taken
