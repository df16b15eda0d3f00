"""The command line. Importing it loads click and nothing else; each command imports what it needs."""

import os
import sys
from contextlib import suppress

from forensics.cli.commands import cli


def main() -> None:
    """Run the command, and leave without freeing each of the evidence's objects one by one."""
    import gc

    gc.disable()  # The pipeline only builds up data, so the collector would scan it again and again for nothing.
    try:
        cli(prog_name="kubectl inquest" if "kubectl" in os.path.basename(sys.argv[0]) else "kube-inquest")
    except SystemExit as leaving:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(leaving.code if isinstance(leaving.code, int) else 1)
