"""Regular expressions that are compiled on first use. Compiling them all would take a tenth of a paste's time."""

import re
from typing import Any, AnyStr, cast


class _Uncompiled:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle asks for its hooks before there is a pattern.
            raise AttributeError(name)
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


def regex[AnyStr: (bytes, str)](pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return what stands for the compiled pattern in all but the functions of `re` itself.

    >>> regex("b+").search("abba")[0]
    'bb'
    """
    return cast("re.Pattern[AnyStr]", _Uncompiled(pattern, flags))
