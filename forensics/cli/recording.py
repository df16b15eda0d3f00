"""From `record`'s options to a recorder."""

import gc
import re
import signal
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from forensics.cli.options import Failure, say, utc_time
from forensics.cli.writing import writing
from forensics.collect.gaps import sentence
from forensics.collect.kubectl import Kubectl
from forensics.collect.recording.recorder import CannotRecordError, Recorder, RecorderOptions
from forensics.collect.running import RefusedError
from forensics.collect.targets import NAME
from reports import brief
from reports.document import Report
from reports.problems import Problem
from reports.views.topics import title

_SHORTEST_KEEP_S = 600


def _keep_s(age: str) -> float:
    is_age = re.fullmatch(r"(?:[\d.]+ ?[a-z]+ ?)+", age.strip().lower())
    start = datetime.fromisoformat(utc_time(age, None, "--keep") or "") if is_age else None
    if not start or (keep_s := (datetime.now(UTC) - start).total_seconds()) < _SHORTEST_KEEP_S:
        raise click.UsageError("--keep takes an age of 10m or more, such as 14d.")
    return keep_s


def _message(report: Report, problem: Problem) -> str:
    """Return the brief as a block of code, in which neither Slack nor Mattermost formats a name."""
    where = f"{problem.cluster}: " if problem.cluster else ""
    text = brief.render(replace(report, headline=f"{where}{title(problem)}.", problems=[problem], state=[]))
    return f"```\n{text.replace('`', "'")}```"


def record(given: dict[str, Any]) -> None:
    if given["notify"] and not re.fullmatch(r"https?://[!-~]+", given["notify"].strip()):
        raise click.UsageError("--notify takes a webhook's URL, such as https://chat.example/hooks/TOKEN.")
    keep_s, kubectl = _keep_s(given["keep"]), Kubectl(given["context"], given["kubeconfig"])
    namespace = None if given["all_namespaces"] else given["namespace"] or kubectl.namespace()
    if namespace and not NAME.fullmatch(namespace):
        raise click.UsageError(f"{namespace!r} cannot be the name of a namespace.")
    settings = RecorderOptions(
        given["output_dir"], namespace, keep_s, (given["notify"] or "").strip() or None, _message
    )
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with writing(settings.folder), suppress(KeyboardInterrupt):
            Recorder(kubectl, settings, say).run()
    except CannotRecordError as error:
        raise Failure(str(error)) from None
    except RefusedError as error:
        raise Failure(f"{sentence(str(error))} `record` needs list and watch on pods and events.") from None
