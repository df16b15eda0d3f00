"""A shortened quote says nothing that its line does not."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CAPTURES, analyze

from reports.views.quotes import readable, shortened

PAIR = re.compile(r"([A-Za-z_][\w-]*)(?:=|:(?=\d))([^\s,]*)")
hexadecimal = st.text("0123456789abcdef", min_size=64, max_size=64)
segment = st.one_of(
    st.sampled_from(
        ["kubepods.slice", "kubepods", "burstable", "system.slice", "kubepods-burstable-pod331370ab.slice"]
    ),
    hexadecimal,
    hexadecimal.map("cri-containerd-{}.scope".format),
)
path = st.lists(segment, max_size=5).map(lambda segments: "/" + "/".join(segments))
number = st.integers(0, 10**7).map(str)
kilobytes = number.map("{}kB".format)


def fields(separator, sign, **values):
    chosen = st.fixed_dictionaries({}, optional=values)
    return chosen.map(lambda got: separator.join(f"{key}{sign}{got[key]}" for key in values if key in got))


lines = st.one_of(
    fields(
        ",",
        "=",
        constraint=st.sampled_from(["CONSTRAINT_MEMCG", "CONSTRAINT_NONE"]),
        nodemask=st.sampled_from(["(null)", "0-1"]),
        cpuset=st.one_of(segment, st.just("/")),
        mems_allowed=st.sampled_from(["0", "0-1", "0,2"]),
        oom_memcg=path,
        task_memcg=path,
        task=st.sampled_from(["java", "kworker/0", "Web Content"]),
        pid=number,
    ).map("oom-kill:{}".format),
    fields(", ", ":", **dict.fromkeys(["total-vm", "anon-rss", "file-rss", "shmem-rss"], kilobytes), UID=number).map(
        "Killed process 5 (java) {} oom_score_adj:9".format
    ),
    fields(" ", "=", imageID=hexadecimal.map('"sha256:{}"'.format), size=number, runtimeHandler=st.just('""')),
)


def assert_pairs_occur(line, quote):
    """Three dots may stand for the start or a middle of one value, and for nothing beyond it."""
    written = PAIR.findall(readable(line))
    for key, value in PAIR.findall(quote):
        pattern = ".+".join(map(re.escape, value.split("...")))
        assert any(key == its and re.fullmatch(pattern, whole) for its, whole in written), (key, value, line)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(lines, st.none() | st.integers(20, 300))
def test_every_pair_of_a_shortened_quote_occurs_in_its_line(line, most):
    assert_pairs_occur(line, shortened(line, most))


@settings(derandomize=True, deadline=None, database=None)
@given(lines)
def test_the_deciding_keys_stay(line):
    deciding = {"constraint", "oom_memcg", "task_memcg", "task", "pid", "anon-rss", "oom_score_adj", "imageID", "size"}
    assert deciding & dict(PAIR.findall(line)).keys() <= dict(PAIR.findall(shortened(line))).keys()


@pytest.mark.parametrize("name", ["demo", "oom-cgroup-v2", "old-wordings"])
def test_so_does_every_pair_of_a_real_line(name):
    quoted = [cited["text"] for finding in analyze(CAPTURES[name])["findings"] for cited in finding["evidence"]]
    assert any(shortened(line) != line for line in quoted)
    for line in quoted:
        assert_pairs_occur(line, shortened(line, 120))


def test_the_exhausted_cgroup_is_not_given_the_victims():
    line = "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=c1,mems_allowed=0,oom_memcg=/kubepods/pod7,task_memcg=/kubepods/pod7/c1,task=java,pid=5"
    assert shortened(line).endswith("CONSTRAINT_MEMCG,...,oom_memcg=.../pod7,task_memcg=.../c1,task=java,pid=5")


def test_shared_memory_that_matters_stays():
    assert "shmem-rss:96000kB" in shortened(
        "Killed process 5 (dd) anon-rss:8kB, file-rss:4kB, shmem-rss:96000kB, UID:0"
    )
