"""Evidence laid out as folders and archives."""

import io
import tarfile
import zipfile

from support import DEMO

DMESG = DEMO / "dmesg.txt"
QUOTED = "[  900.000000] Out of memory: Killed process 9999 (quoted) total-vm:4000kB, anon-rss:1000kB, file-rss:4kB\n"
KUBECONFIG = f"apiVersion: v1\nclusters: []\nkind: Config\n# {QUOTED}"


def pack(path, members):
    contents = {
        name: member.encode() if isinstance(member, str) else member.read_bytes() for name, member in members.items()
    }
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in contents.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, f"w:{path.suffix[1:].removesuffix('tar')}") as archive:
        for name, data in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def laid_out(folder, members):
    for name, content in members.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content.read_bytes())
    return folder


def pids(report):
    return [finding["facts"]["victim_pid"] for finding in report["findings"]]
