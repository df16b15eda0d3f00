"""The lines of a kernel OOM report, from Linux 3.10 on. Vendors backport, so shapes decide, not versions."""

from parsers.records.common import Channel, Kind
from parsers.records.kernel import Figure
from parsers.values.stamps import SECOND_US, epoch
from parsers.wordings.wording import Fields, Wording, sets, spoken_by

_PREFIX = r"(?:(?P<prefix>Memory cgroup out of memory|Out of memory)(?: \((?P<sysctl>oom_kill_allocating_task)\))?: +)?"
_VICTIM = r"(?P<pid>\d+) +\((?P<process>.{1,24}?)\)(?=[ ,]|$|[\"'`])"
_CUT_VICTIM = r"(?P<pid>\d+)(?:, UID \d+,)? +\((?:(?P<process>.{1,24}?)\)(?=[ ,]|$|[\"'`]))?"
_PATH = r"/[^\s,]*"
KILL_LINE = (
    rf"{_PREFIX}Killed process {_CUT_VICTIM}"
    r"(?:,? +(?:UID \d+, +)?total-vm: ?(?P<total_vm_kib>\d+)kB(?:, +anon-rss: ?(?P<anon_rss_kib>\d+)kB"
    r"(?:, +file-rss: ?\d+kB(?:, +shmem-rss: ?(?P<shmem_rss_kib>\d+)kB)?"
    r"(?:, +UID: ?\d+(?: +pgtables: ?\d+kB +oom_score_adj: ?(?P<oom_score_adj>-?\d+))?)?)?)?)?"
)
ELISION = r"^[\s>]*[\[(<]?(?:\.\.\.|…|snip)[\])>. …]*$"
_POD_PATH = "/kubepods/burstable/pod0b1d4d05-ad7b-4c13-b7c3-8a62d47eb8f4"


def _task(fields: Fields) -> None:
    """Spread a row's middle columns, which differ by kernel (`dump_task` in mm/oom_kill.c)."""
    middle = [int(number) for number in fields.pop("middle").split()]
    has_rss_parts = len(middle) == 4  # Since 6.8: rss_anon, rss_file, rss_shmem.
    fields["page_tables"] = middle[-1] if has_rss_parts else sum(middle)


def _one_figure(fields: Fields) -> None:
    key = fields.pop("key").replace(" ", "_").lower()
    unit = "pages" if key.startswith("pages") else "KiB" if key == "total_swap" else "bytes"
    fields["unit"], fields["figures"] = unit, (Figure(key, int(fields.pop("value"))),)


def _clock(fields: Fields) -> None:
    fields["inner"] = epoch(int(float(fields.pop("value")) * SECOND_US))


# Rows and statistics hold no keyword, so they are looked for only beside a report's other lines.
# Their needles are hyperscan expressions.
BODY = spoken_by(
    Channel.KERNEL,
    Wording(
        Kind.OOM_TASK,
        r"\d\] +\d+ +\d+ +\d+ +\d+ +\d",
        r"\[ *(?P<pid>\d+)\] +\d+ +\d+ +(?P<total_vm_pages>\d+) +(?P<rss_pages>\d+)(?P<middle>(?: +\d{1,15}){1,4})"
        r" +(?P<swap_pages>\d+) +(?P<oom_score_adj>-?\d{1,4}) +(?P<process>[^\s\d-][^`]{0,14}|\S{1,15}$)",
        "[    614]     0   614    24342    24068    23882      186         0   221184        0           968 python3",
        {
            "pid": 614,
            "rss_pages": 24068,
            "page_tables": 221184,
            "oom_score_adj": 968,
            "process": "python3",
            "total_vm_pages": 24342,
            "swap_pages": 0,
        },
        finish=_task,
    ),
    Wording(  # Red Hat's 2.6.32, with the columns `cpu` and `oom_adj`.
        Kind.OOM_TASK,
        r"\d\] +\d+ +\d+ +\d+ +\d+ +\d+ +-?\d+ +-?\d+ [^ \d-]",
        r"\[ *(?P<pid>\d+)\] +\d+ +\d+ +(?P<total_vm_pages>\d+) +(?P<rss_pages>\d+) +\d+ +-?\d+"
        r" +(?P<oom_score_adj>-?\d{1,4}) +(?P<process>[^\s\d-][^`]{0,14})",
        "[ 5000]  1002  5000   180000    33000   3     -17         -1000 udevd",
        {"pid": 5000, "total_vm_pages": 180000, "rss_pages": 33000, "oom_score_adj": -1000, "process": "udevd"},
    ),
    Wording(
        Kind.OOM_FIGURES,
        r"[^a-z_](anon|file|(file|total)_(dirty|writeback)|shmem|sock|kernel|kernel_stack|slab"
        r"|total_(rss|cache|shmem)) \d",
        r"^\W*(?P<key>anon|file|(?:file|total)_(?:dirty|writeback)|shmem|sock|kernel|kernel_stack|slab"
        r"|total_rss|total_cache|total_shmem) (?P<value>\d{1,18})\W*$",
        "anon 125231104",
        {"figures": (Figure("anon", 125231104),), "unit": "bytes"},
        finish=_one_figure,
    ),
    Wording(
        Kind.OOM_FIGURES,
        r"(active_anon|active_file|slab_reclaimable|mapped):\d+ ",
        r"^\W*(?P<figure_list>(?:active_anon|active_file|slab_reclaimable|mapped|unevictable):\d+(?: +\w+:\d+(?!\w))+)",
        "active_anon:1935824 inactive_anon:334 isolated_anon:0",
        {"figures": (Figure("active_anon", 1935824), Figure("inactive_anon", 334)), "unit": "pages"},
        finish=sets(unit="pages"),
    ),
    Wording(
        Kind.OOM_FIGURES,
        r"\d pages (RAM|reserved)",
        r"(?<!\d)(?P<value>\d{1,15}) (?P<key>pages RAM|pages reserved)",
        "2098035 pages RAM",
        {"figures": (Figure("pages_ram", 2098035),), "unit": "pages"},
        finish=_one_figure,
    ),
    Wording(
        Kind.OOM_FIGURES,
        r"Total swap +=",
        r"(?P<key>Total swap) += (?P<value>\d{1,15})kB",
        "Total swap = 0kB",
        {"figures": (Figure("total_swap", 0),), "unit": "KiB"},
        finish=_one_figure,
    ),
    Wording(  # The stack shows that a cgroup ran out. A frame after "?" is stale.
        Kind.OOM_CGROUP_FRAME,
        r" mem_cgroup_out_of_memory\+",
        r"(?<!\? )mem_cgroup_out_of_memory\+0x",
        " mem_cgroup_out_of_memory+0x137/0x160",
    ),
    Wording(Kind.ELISION, r"[\]:] +[\[(<]?(\.\.\.|…|snip)", ELISION, "..."),
    Wording(
        Kind.OOM_CPU,
        r" Comm: ",
        r"Comm: .{0,120}? (?P<version>\d+\.\d+\.\d\S*)",
        "CPU: 3 PID: 7754 Comm: dockerd Tainted: G           OE     5.8.0-38-generic #43",
        {"version": "5.8.0-38-generic"},
    ),
)

WORDINGS = spoken_by(
    Channel.KERNEL,
    Wording(
        Kind.OOM_INVOKED,
        "invoked oom-killer",
        r"(?:(?:^|(?<=\] )|(?<=: ))[\s>`]*(?P<process>(?:(?!\] |: )[^\s>`])(?:(?!\] "
        r"|: ).){0,14}\]?) +)?invoked oom-killer"
        r"(?:: +gfp_mask=\S+ +(?:nodemask=\S+ +)?order=(?P<order>-?\d+), +oom_score_adj=(?P<oom_score_adj>-?\d+))?",
        "C2 CompilerThre invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=968",
        {"process": "C2 CompilerThre", "oom_score_adj": 968, "order": "0"},
    ),
    Wording(  # Through 4.19.
        Kind.OOM_TASK_IN,
        "Task in ",
        rf"Task in +(?P<task_cgroup>{_PATH})(?: +killed as a result of limit of +(?P<cgroup>{_PATH}))?",
        f"Task in {_POD_PATH}/{'ab' * 32} killed as a result of limit of {_POD_PATH}",
        {"cgroup": _POD_PATH, "task_cgroup": f"{_POD_PATH}/{'ab' * 32}"},
    ),
    Wording(
        Kind.OOM_TASK_IN,
        "Memory limit reached of cgroup",
        rf"Memory limit reached of cgroup (?P<cgroup>{_PATH})",
        "Memory limit reached of cgroup /kubepods",
        {"cgroup": "/kubepods"},
    ),
    Wording(
        Kind.OOM_COUNTER,
        "kB, limit ",
        r"(?P<counter>memory\+swap|memory|kmem|swap): usage (?P<usage_kib>\d+)kB, limit (?P<limit_kib>\d+)kB",
        "memory+swap: usage 35651584kB, limit 9007199254740988kB, failcnt 0",
        {"counter": "memory+swap", "usage_bytes": 36507222016},
    ),
    Wording(
        Kind.OOM_CGROUP,
        "Memory cgroup stats for",
        r"Memory cgroup stats for +(?P<cgroup>/\S*):(?=\s|$)(?P<figure_list>(?: +\w+:\d+KB)*)",
        "Memory cgroup stats for /kubepods: cache:40KB rss:325384KB rss_huge:0KB",
        {"cgroup": "/kubepods", "figures": (Figure("cache", 40), Figure("rss", 325384)), "unit": "KiB"},
        finish=sets(unit="KiB"),
    ),
    Wording(Kind.OOM_MEM_INFO, "Mem-Info:", "Mem-Info:", "Mem-Info:"),
    Wording(
        Kind.OOM_TABLE,
        " swapents ",
        r"\[ *pid *\] +uid +tgid +total_vm +rss .{0,60}?(?P<page_table_column>pgtables_bytes|nr_ptes).{0,30}? swapents",
        "[ pid ]   uid  tgid total_vm      rss nr_ptes nr_pmds swapents oom_score_adj name",
        {"page_table_column": "nr_ptes"},
    ),
    Wording(
        Kind.OOM_TABLE,
        " cpu oom_adj ",
        r"\[ *pid *\] +uid .{0,60}? oom_adj",
        "[ pid ]   uid  tgid total_vm rss cpu oom_adj ",
    ),
    Wording(  # Since 5.0. `cpuset` is the trigger's, so it is not captured.
        Kind.OOM_SUMMARY,
        "oom-kill:",
        r"oom-kill:(?=constraint=|,)(?:constraint=(?P<constraint>\w+),)?"
        rf"(?:.{{0,1500}}?(?:oom_memcg=(?P<cgroup>{_PATH})|(?P<is_global>global_oom)),"
        rf"(?: ?task_memcg=(?P<task_cgroup>{_PATH}))?)?(?:.{{0,1500}}?,task=(?P<process>.{{1,24}}?),pid= *"
        r"(?P<pid>\d+),)?",
        "oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),cpuset=/,mems_allowed=0,global_oom,"
        f"task_memcg={_POD_PATH},task=java,pid=4312,uid=0",
        {
            "is_global": "global_oom",
            "task_cgroup": _POD_PATH,
            "pid": 4312,
            "process": "java",
            "constraint": "CONSTRAINT_NONE",
        },
    ),
    Wording(  # The end of a summary that another writer's line interrupted.
        Kind.OOM_SUMMARY,
        "task_memcg=",
        rf"(?:(?:oom_memcg=(?P<cgroup>{_PATH})|(?P<is_global>global_oom)),)?task_memcg=(?P<task_cgroup>{_PATH})"
        r",task=(?P<process>.{1,24}?),pid= *(?P<pid>\d+),",
        ",oom_memcg=/kubepods,task_memcg=/kubepods/x,task=java,pid=4312,uid=0",
        {"cgroup": "/kubepods", "pid": 4312, "task_cgroup": "/kubepods/x", "process": "java"},
    ),
    Wording(  # Through 5.0.
        Kind.OOM_CHOSE,
        "ill process ",
        rf"{_PREFIX}(?:K|(?<=memory: )k)ill process {_CUT_VICTIM}(?: +score (?P<score>\d+) or (?:sacrifice|a) child)?",
        "Memory cgroup out of memory: Kill process 26082 (catalogue) score 54 or sacrifice child",
        {"pid": 26082, "score": 54, "prefix": "Memory cgroup out of memory", "process": "catalogue"},
    ),
    Wording(
        Kind.OOM_KILLED,
        "Killed process ",
        KILL_LINE,
        "Out of memory: Killed process 88 ((sd-pam)) total-vm:1028kB, anon-rss:4kB, file-rss:0kB, shmem-rss:0kB,"
        " UID:0 pgtables:76kB oom_score_adj:-997",
        {
            "pid": 88,
            "process": "(sd-pam)",
            "anon_rss_bytes": 4096,
            "oom_score_adj": -997,
            "prefix": "Out of memory",
            "total_vm_bytes": 1052672,
            "shmem_rss_bytes": 0,
        },
    ),
    Wording(
        Kind.OOM_EXITING,
        "OOM victim ",
        rf"{_PREFIX}OOM victim {_VICTIM} is already exiting",
        "Memory cgroup out of memory: OOM victim 607 (gunicorn) is already exiting. Skip killing the task",
        {"pid": 607, "prefix": "Memory cgroup out of memory", "process": "gunicorn"},
    ),
    Wording(
        Kind.OOM_GROUP,
        "Tasks in /",
        rf"Tasks in (?P<task_cgroup>{_PATH}) +are going to be killed(?: due to memory.oom.group set)?",
        f"Tasks in {_POD_PATH} are going to be killed due to memory.oom.group set",
        {"task_cgroup": _POD_PATH},
    ),
    Wording(
        Kind.OOM_REAPED,
        "oom_reaper: ",
        rf"oom_reaper: (?:reaped process |unable to reap pid:){_VICTIM}",
        "oom_reaper: reaped process 5822 (pause), now anon-rss:0kB, file-rss:0kB, shmem-rss:0kB",
        {"pid": 5822, "process": "pause"},
    ),
    Wording(
        Kind.OOM_NO_VICTIM,
        "Out of memory",
        r"Out of memory(?: and no killable processes|: (?:system-wide|compulsory) (?P<sysctl>panic_on_oom) is enabled)",
        "Out of memory and no killable processes...",
    ),
    Wording(
        Kind.BOOTED,
        "Linux version ",
        r"Linux version (?P<version>\d+\.\d\S*) \(",
        "Linux version 6.1.0-60-cloud-amd64 (builder) #1 SMP",
        {"version": "6.1.0-60-cloud-amd64"},
    ),
    Wording(
        Kind.CLOCK_READ,
        "setting system clock to",
        r"setting system clock to [-\d:T ]+ UTC \((?P<value>\d{10})\)",
        "rtc_cmos 00:05: setting system clock to 2027-01-02T04:53:30 UTC (1798865610)",
        {"inner": epoch(1_798_865_610_000_000)},
        finish=_clock,
    ),
    Wording(
        Kind.CLOCK_READ,
        "audit: type=",
        r"audit: type=\d+ audit\((?P<value>\d{10}\.\d{3}):",
        "audit: type=2000 audit(1798865609.792:1): state=initialized",
        {"inner": epoch(1_798_865_609_792_000)},
        finish=_clock,
    ),
)
