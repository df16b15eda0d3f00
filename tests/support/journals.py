"""Write binary journals in the layouts and compressions that older and newer systemd releases use."""

import lzma
import struct
from compression import zstd

from lz4 import block

BOOT = "b" * 32
# The header's flag, the object's flag and the compressor.
COMPRESSIONS = {
    "none": (0, 0, None),
    "xz": (1, 1, lambda data: lzma.compress(data, check=lzma.CHECK_NONE)),
    "lz4": (2, 2, lambda data: struct.pack("<Q", len(data)) + block.compress(data, store_size=False)),
    "zstd": (8, 4, zstd.compress),
}


def written(entries, compression="none", compact=False):
    """Return a journal of entries, which are given as `journalctl -o json` prints them."""
    feature, flag, compress = COMPRESSIONS[compression]
    out, fields, places, item = bytearray(256), {}, [], "<I" if compact else "<Q"

    def add(kind, body, flags=0):
        at = len(out)
        out.extend(struct.pack("<BB6xQ", kind, flags, 16 + len(body)) + body + bytes(-len(body) % 8))
        return at

    def field(payload):
        if payload not in fields:
            is_packed = compress and len(payload) > 512
            links = struct.pack("<24xQ8xQ", 256, 1) + bytes(8 if compact else 0)
            fields[payload] = add(1, links + (compress(payload) if is_packed else payload), flag if is_packed else 0)
        return struct.pack("<I" if compact else "<Q8x", fields[payload])

    tables = [value for kind in (4, 5) for value in (add(kind, bytes(16)) + 16, 16)]
    times = [int(entry["__REALTIME_TIMESTAMP"]) for entry in entries]
    for number, (entry, time) in enumerate(zip(entries, times, strict=True), 1):
        entry = {"_BOOT_ID": BOOT} | entry
        items = b"".join(field(f"{key}={value}".encode()) for key, value in entry.items() if not key.startswith("__"))
        places.append(
            add(3, struct.pack("<QQQ16sQ", number, time, number, bytes.fromhex(entry["_BOOT_ID"]), number) + items)
        )
    array = add(6, bytes(8) + b"".join(struct.pack(item, at) for at in places))
    count = len(entries)
    struct.pack_into("<8s4xIB7x64s", out, 0, b"LPKSHHRH", feature | (16 if compact else 0), 2, b"\1" * 64)
    figures = (
        256,
        len(out) - 256,
        *tables,
        array,
        len(fields) + count + 3,
        count,
        count,
        1,
        array,
        times[0],
        times[-1],
        count,
    )
    struct.pack_into("<15Q", out, 88, *figures)
    return bytes(out)
