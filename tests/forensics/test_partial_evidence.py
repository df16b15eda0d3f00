"""Whatever is cut from a real capture or repeated in it, each claim stays the same or becomes unknown."""

import random
import re
import textwrap
from functools import cache

import pytest
from support import CAPTURES, analyze, flat, run

FILES = ("kubelet.log", "containerd.log", "dmesg.txt", "pods.json", "events.json", "nodes.json", "configz.json")
WORDS = ("error", "kill", "evict", "image", "oom", "memory", "pod", "fail", "Killed process", "container", "E0")
FACTS = (
    "victim_pid", "victim_name", "exit_code", "oom_score_adj", "qos_class", "priority", "rank", "threshold_bytes",
    "signal", "main_process_killed", "size_bytes", "dominant_memory", "node", "namespace", "container",
)  # fmt: skip


def grepped(text, chance):
    return "".join(re.findall(rf"(?im)^.*{chance.choice(WORDS)}.*\n", text))


def excerpt(text, chance):
    lines = text.splitlines(keepends=True)
    start = chance.randrange(len(lines))
    return "".join(lines[start : start + chance.choice((5, 40, 400))])


def cut(text, chance):
    return text[: chance.randrange(len(text))].rpartition("\n")[0]


DAMAGES = (grepped, excerpt, cut, lambda text, _: text, lambda _text, _chance: "")


def key(finding):
    identifier = finding["facts"].get("victim_pid") or finding["pod_uid"] or finding["image"]
    return identifier and (
        finding["kind"],
        identifier,
        finding["container"] if not finding["facts"].get("victim_pid") else None,
    )


@cache
def whole(name):
    report = analyze(CAPTURES[name])
    problem_of = {finding: problem for problem in report["problems"] for finding in problem["findings"]}
    keys = [key(finding) for finding in report["findings"]]
    return {
        it: (finding, problem_of[finding["id"]])
        for it, finding in zip(keys, report["findings"], strict=True)
        if it and keys.count(it) == 1
    }


@pytest.mark.parametrize("seed", range(150))
def test_less_evidence_never_says_something_else(seed, tmp_path):
    chance = random.Random(seed)
    name = chance.choice([name for name in CAPTURES if name != "healthy"])
    for file in FILES:
        text = (CAPTURES[name] / file).read_text(errors="replace")
        kept = chance.choice(DAMAGES[3:] if file.endswith(".json") else DAMAGES)(text, chance)
        for copy in range(chance.choice((1, 1, 1, 2))):
            with (tmp_path / f"{'' if file.endswith('.json') else chance.choice((copy, 'all'))}{copy}{file}").open(
                "a"
            ) as saved:
                saved.write(kept)
    if run("analyze", tmp_path).exit_code == 2:
        return
    report = analyze(tmp_path)
    problem_of = {finding: problem for problem in report["problems"] for finding in problem["findings"]}
    for finding in (finding for finding in report["findings"] if key(finding) in whole(name)):
        (true, true_problem), problem = whole(name)[key(finding)], problem_of[finding["id"]]
        if name == "old-wordings" and any("System" in cited["text"] for cited in finding["evidence"][:1]):
            continue  # Its kubelet calls every kill a system OOM, which nothing shows once its version is cut away.
        assert finding["cause"] in (true["cause"], "undetermined")
        for fact in FACTS:
            assert flat(finding).get(fact) in (None, flat(true).get(fact)) or flat(true).get(fact) is None, fact
        if problem["basis"] in ("stated", "inferred") and true_problem["culprit"]["type"] != "unknown":
            assert problem["culprit"]["type"] == true_problem["culprit"]["type"]
            assert problem["culprit"]["name"] in (None, true_problem["culprit"]["name"])
            assert problem["count_at_least"] <= true_problem["count"]


@pytest.mark.parametrize(
    "reform",
    [
        lambda lines: [f"{at:6}\t{line}" for at, line in enumerate(lines, 1)],
        lambda lines: [part for line in lines for part in textwrap.wrap(line, 100, break_on_hyphens=False)],
        lambda lines: [line[at : at + 132] for line in lines for at in range(0, len(line), 132)],
    ],
    ids=["numbered", "wrapped by mail", "wrapped by a terminal"],
)
@pytest.mark.parametrize("file", ["kubelet.log", "dmesg.txt"])
def test_a_pastes_form_changes_no_finding(reform, file):
    lines = (CAPTURES["demo"] / file).read_text().splitlines()
    told = [
        [
            (it["kind"], it["cause"], it["pod"], it["facts"].get("victim_pid"), it["facts"].get("rank"))
            for it in report["findings"]
        ]
        for report in (analyze("-", stdin="\n".join(form) + "\n") for form in (lines, reform(lines)))
    ]
    assert told[0] == told[1] != []
