"""The demo's journal and events, for tests that put them in another shape."""

import gzip
import json
from datetime import UTC, datetime

from support import DEMO, LAB

JOURNAL = LAB / "demo" / "alt" / "journal-whole.json.gz"
ENTRIES = [
    (datetime.fromtimestamp(int(line["__REALTIME_TIMESTAMP"]) / 1e6, UTC), line["SYSLOG_IDENTIFIER"], line["MESSAGE"])
    for line in map(json.loads, gzip.decompress(JOURNAL.read_bytes()).splitlines())
    if isinstance(line["MESSAGE"], str) and "SYSLOG_IDENTIFIER" in line
]
EVENTS = json.loads((DEMO / "events.json").read_text())["items"]
QUOTED = "Out of memory: Killed process 9999 (quoted) total-vm:4000kB, anon-rss:1000kB, file-rss:4kB"
