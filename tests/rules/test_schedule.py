import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from procfab.model.process import Schedule
from procfab.rules.schedule import BadSchedule, next_tick


def ticks(cron, zone, start, count):
    time, found = datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        time = next_tick(Schedule(cron=cron, time_zone=zone), time)
        found.append(datetime.fromtimestamp(time, ZoneInfo(zone)).strftime("%d %H:%M%z")[:-2])
    return found


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("0 7 * * *", "2027-03-27T00:00+01", ["27 07:00+01", "28 07:00+02"]),
        ("30 2 * * *", "2027-03-27T12:00+01", ["28 03:00+02", "29 02:30+02"]),
        ("30 2 * * *", "2027-10-30T12:00+02", ["31 02:30+02", "01 02:30+01"]),
        ("30 2 * * *", "2027-10-31T02:10+01", ["01 02:30+01"]),
        ("15,45 2 * * *", "2027-10-31T02:20+02", ["31 02:45+02", "01 02:15+01"]),
        ("*/30 2 * * *", "2027-10-31T02:20+02", ["31 02:30+02", "31 02:00+01", "31 02:30+01"]),
        ("30 * * * *", "2027-03-28T01:00+01", ["28 01:30+01", "28 03:30+02"]),
        ("0 * * * *", "2027-10-31T01:30+02", ["31 02:00+02", "31 02:00+01", "31 03:00+01"]),
        ("0 9 * * MON-FRI", "2027-01-01T10:00+01", ["04 09:00+01"]),
        (" @daily ", "2027-01-01T00:00+01", ["02 00:00+01"]),
    ],
)
def test_ticks_follow_the_wall_clock_through_daylight_saving(cron, start, expected):
    assert ticks(cron, "Europe/Oslo", start, len(expected)) == expected


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ("10 * */2", [2, 3, 5, 7, 9, 10, 12]),
        ("*/10 * MON", [4, 11, 18, 21, 25, 31]),
        ("*/1 * MON", [4, 11]),
        ("5,* * MON", [4, 11]),
        ("1-31 * MON", [2, 3, 4]),
        ("? * MON", [4, 11]),
        ("10 * ?", [10, 10]),
        ("?/10 * *", [11, 21, 31]),
        ("20/5 * *", [20, 25, 30]),
        ("* * 1/2", [4, 6, 8, 11]),
        ("* jan/6 Fri/1", [2, 8, 9]),
        ("+5,,06, * *", [5, 6, 5]),
        ("31 2 MON", [1, 8]),
        # beyond a CronJob
        ("* * 7", [3, 10]),
        ("* * 5-7/2", [3, 8, 10]),
        ("L * *", [31, 28]),
        ("LW * *", [29, 26]),
        ("* * 5L", [29, 26]),
        ("* * MON#2", [11, 8]),
    ],
)
def test_days_are_chosen_as_in_a_cronjob(days, expected):
    found = ticks(f"0 0 {days}", "UTC", "2027-01-01T00:00+00", len(expected))  # a Friday
    assert [int(tick[:2]) for tick in found] == expected


def test_a_midnight_that_does_not_exist_fires_after_the_jump():
    assert ticks("@daily", "America/Santiago", "2027-09-04T12:00-04", 1) == ["05 01:00-03"]


@pytest.mark.parametrize(
    ("duration", "seconds"), [("1h30m", 5400), (".5h", 1800), ("2500ms", 2), ("1us", 1), ("0", 1), ("-5m", 1)]
)
def test_an_interval_is_in_whole_seconds(duration, seconds):
    assert next_tick(Schedule(cron=f"@every {duration}"), 1000.7) == 1000 + seconds


def test_the_next_tick_is_always_ahead_and_never_more_than_a_period_away():
    dice = random.Random(1)
    for _ in range(1000):
        zone = dice.choice(["UTC", "Europe/Oslo", "America/Santiago", "Australia/Lord_Howe"])
        cron, period = dice.choice([("*/5 * * * *", 300), ("30 2 * * *", 25 * 3600), ("0 0 * * *", 25 * 3600)])
        now = 1_800_000_000 + dice.uniform(0, 365 * 86400)
        assert 0 < next_tick(Schedule(cron=cron, time_zone=zone), now) - now <= period


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 31 2 *"}, "bad day-of-month"),
        ({"cron": "* 2 * 3 0L", "timeZone": "Europe/Oslo"}, "never fires"),
        ({"cron": "*,61 * * * *"}, "bad minute"),
        ({"cron": ", * * * *"}, "bad minute"),
        ({"cron": "@every 1d"}, "bad duration"),
        ({"cron": "@every 9999999h"}, "bad duration"),
        ({"cron": "@sometimes"}, "day of week"),
        ({"cron": "@daily", "timeZone": "Europe/Atlantis"}, "not a time zone"),
        ({"cron": "@daily", "timeZone": "Europe"}, "not a time zone"),
    ],
)
def test_a_bad_schedule_names_its_fault(schedule, words):
    with pytest.raises(BadSchedule, match=words):
        next_tick(Schedule.model_validate(schedule), 1_800_000_000)
