"""Commands that are safe to paste, whatever the names in them hold."""

from shlex import quote
from string.templatelib import Template


def shell(command: Template) -> str:
    """Return the command with every value quoted. A template inside it is part of the command.

    >>> name, scope = "a; rm b", t"-n {'shop'}"
    >>> shell(t"kubectl get {scope} pod/{name}")
    "kubectl get -n shop pod/'a; rm b'"
    """
    return "".join(
        part
        if isinstance(part, str)
        else shell(part.value)
        if isinstance(part.value, Template)
        else quote(format(part.value, part.format_spec))
        for part in command
    )
