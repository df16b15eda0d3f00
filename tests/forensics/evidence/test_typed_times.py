"""Times and zones as people type them."""

from datetime import UTC, datetime

import pytest

from forensics.evidence.typed_times import typed_time

NOW = datetime(2026, 3, 14, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "zone", "in_utc"),
    [
        ("2h", None, "03-14 10:00"),
        ("1h30m ago", "Asia/Seoul", "03-14 10:30"),
        ("Sat, 14 Mar 2026 18:26:00 +0900", None, "03-14 09:26"),
        ("2026-03-14 18:26 KST", None, "03-14 09:26"),
        ("2026-03-14 18:26 UTC+3", None, "03-14 15:26"),
        ("2026-03-14 18:26 Europe/Berlin", "Asia/Seoul", "03-14 17:26"),
        ("2026-03-14 18:26", "asia/seoul", "03-14 09:26"),
        ("2026-03-04", None, "03-04 00:00"),
        ("14/03/2026 10:00", None, "03-14 10:00"),
    ],
)
def test_a_typed_time_is_read(text, zone, in_utc):
    assert f"{typed_time(text, zone, NOW):%m-%d %H:%M}" == in_utc


@pytest.mark.parametrize(
    "text", ["03/04/2026 10:00", "Mar 14 10:00", "10:00", "2026-03-14 10:00 CST", "last night", ""]
)
def test_a_time_with_several_readings_or_none_is_refused(text):
    assert typed_time(text, None, NOW) is None
