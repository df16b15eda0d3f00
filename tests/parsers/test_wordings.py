"""Every wording against its own sample."""

import pytest
from support import analyze

from parsers.logs import scan
from parsers.records.messages import RECORD_OF, message_of
from parsers.wordings import events, kernel

LOGGED = (*scan.WORDINGS, *kernel.BODY)
EVERY = (*LOGGED, *events.NOTICES)


def _name(wording):
    return wording.needle.strip()[:30]


@pytest.mark.parametrize("wording", EVERY, ids=_name)
def test_sample_gives_exactly_its_fields(wording):
    fields, span = wording.read(wording.sample)
    assert span.strip()
    assert span in wording.sample
    assert {name: value for name, value in fields.items() if value is not None} == {
        "kind": wording.kind
    } | wording.gives


@pytest.mark.parametrize("wording", EVERY, ids=_name)
def test_the_record_holds_every_field_of_the_sample(wording):
    fields, _ = wording.read(wording.sample)
    message = message_of({"channel": wording.channel, "origin": None, "position": 0} | fields)
    assert {name: getattr(message, name) for name in fields} == fields


@pytest.mark.parametrize("wording", [wording for wording in EVERY if wording.regex.groupindex], ids=_name)
def test_the_record_holds_every_capture_that_the_sample_leaves_out(wording):
    shown = {name: text for name, text in wording.regex.search(wording.sample).groupdict().items() if text is not None}
    fields = wording.fields_of((dict.fromkeys(wording.regex.groupindex, "7") | shown).items())
    assert fields.keys() - {"span"} <= set(RECORD_OF[fields["kind"]].__struct_fields__)


@pytest.mark.parametrize("wording", LOGGED, ids=_name)
def test_scan_finds_the_sample_and_no_other_wording_takes_it(wording):
    text = f"\n{wording.sample}\n" if wording in scan.WORDINGS else f"\n[1.000000] {wording.sample}\n"
    chunk = scan.scanned(text.replace("--\n", "--\r\n" if "\r" in wording.needle else "--\n").encode(), is_alone=True)
    found = {wording for _, index in chunk.hits + scan.report_bodies(chunk) for wording in scan.NEEDLES[index].wordings}
    assert wording in found
    winner = next(other for other in LOGGED if other in found and other.read(wording.sample))
    assert winner.read(wording.sample)[0]["kind"] == wording.read(wording.sample)[0]["kind"]


@pytest.mark.parametrize("wording", events.NOTICES, ids=_name)
def test_no_other_notice_takes_the_sample(wording):
    assert events.read_notice(None, wording.sample)[0] == wording.read(wording.sample)[0]


def test_an_unknown_wording_is_counted_and_shown():
    line = 'I0501 10:00:00.000100 9 eviction_manager.go:1] "Eviction manager: pod was shown the door" pod="shop/web"\n'
    notes = analyze("-", stdin=line * 2)["notes"]
    assert any("2 line(s)" in note and "pod was shown the door" in note for note in notes)
