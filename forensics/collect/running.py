"""Run the programs that fetch evidence, side by side, and tell why one failed."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from typing import IO, cast

PATIENCE_S = 120.0  # How long a program may print nothing.
_AT_ONCE = 16
_REASON_CHARS = 300

Variables = dict[str, str] | None  # Added to the environment.


class Refusal(Enum):
    FORBIDDEN = auto()
    NO_LOGIN = auto()
    NO_ANSWER = auto()
    NOT_FOUND = auto()
    OTHER = auto()


_SIGNS = {
    Refusal.FORBIDDEN: r"\(Forbidden\).* cannot \w+ (?:resource|path) ",
    Refusal.NO_LOGIN: r"\(Unauthorized\)|must be logged in|\(Forbidden\): (?:unknown|Forbidden \(user=)",
    Refusal.NO_ANSWER: (
        r"dial (?:tcp|udp)|: lookup |trying to reach service|address not allowed|no preferred addresses|no answer in"
        r"|Unable to connect|was refused|timed out|\(Timeout\)|deadline exceeded|\(ServiceUnavailable\)"
    ),
    Refusal.NOT_FOUND: r"\(NotFound\)",
}


class RefusedError(Exception):
    """A program gave nothing. The text is its own reason."""

    @property
    def kind(self) -> Refusal:
        return next((kind for kind, sign in _SIGNS.items() if re.search(sign, str(self))), Refusal.OTHER)


def reason_in(said: bytes, program: str, status: int) -> str:
    """Return the line in which a program says why it failed. gcloud, aws and `kubectl exec` go on after it."""
    lines = said.decode(errors="replace").strip().splitlines()
    lines = [line for line in lines if not line.startswith("command terminated with")] or lines
    marked = [line for line in lines if line.startswith(("ERROR: ", "aws: [ERROR]", "An error occurred", "Error: "))]
    reason = marked[0] if marked else lines[-1] if lines else f"{program} exited {status}"
    return reason[:_REASON_CHARS].removeprefix("error: ")


class Runner:
    """Starts programs, and ends those that still run when it is interrupted."""

    def __init__(self) -> None:
        self._slots = threading.BoundedSemaphore(_AT_ONCE)
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_stopped = False

    def partial_output(
        self, command: list[str], patience_s: float = PATIENCE_S, given: bytes = b"", variables: Variables = None
    ) -> tuple[IO[bytes], RefusedError | None]:
        """Return what a command printed, in a file that has no name since it is not stripped yet, and why it failed."""
        output, refusal = tempfile.TemporaryFile(), None  # noqa: SIM115 - the caller closes it.
        try:
            with self._slots:
                self._run(command, output, patience_s, given, variables)
        except RefusedError as error:
            refusal = error
        except BaseException:
            output.close()
            raise
        output.seek(0)
        return output, refusal

    def output(
        self, command: list[str], patience_s: float = PATIENCE_S, given: bytes = b"", variables: Variables = None
    ) -> IO[bytes]:
        output, refusal = self.partial_output(command, patience_s, given, variables)
        if refusal:
            output.close()
            raise refusal
        return output

    def _run(
        self, command: list[str], output: IO[bytes], patience_s: float, given: bytes | None, variables: Variables
    ) -> None:
        if self._is_stopped:
            raise KeyboardInterrupt
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                env=os.environ | (variables or {}),
            )
        except FileNotFoundError:
            raise RefusedError(f"{command[0]} is not installed") from None
        except OSError as error:
            raise RefusedError(str(error)) from None
        self._running.add(process)
        printed, said = 0, None
        with process:
            try:
                while said is None:
                    try:
                        said = process.communicate(given, timeout=patience_s)[1]
                    except subprocess.TimeoutExpired:
                        before, printed, given = printed, os.fstat(output.fileno()).st_size, None
                        if printed == before:
                            raise RefusedError(f"no answer in {patience_s:.0f} s") from None
            finally:
                self._running.discard(process)
                process.kill()
        if process.returncode:
            raise RefusedError(reason_in(said, command[0], process.returncode))

    def side_by_side[Result](self, jobs: Iterable[Callable[[], Result]], at_once: int = _AT_ONCE) -> list[Result]:
        with ThreadPoolExecutor(at_once) as pool:
            try:
                return list(pool.map(lambda job: job(), jobs))
            except KeyboardInterrupt:
                self._is_stopped = True
                for process in list(self._running):
                    process.kill()
                pool.shutdown(cancel_futures=True)
                raise

    def beside[Result](self, job: Callable[[], Result], *others: Callable[[], object]) -> Result:
        """Do several jobs at once, and return what the first gives."""
        return cast(Result, self.side_by_side([job, *others])[0])
