"""Weekly schedules, in a time zone."""

from datetime import UTC, datetime, time, timedelta
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from schemas.base import Model
from schemas.errors import InputError

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
START_YEARS = range(1970, 9000)


def localize_time(timestamp: datetime, timezone: ZoneInfo) -> datetime:
    """Convert a recording's start to UTC, so that offsets can be added to it. A naive time is in `timezone`."""
    if timestamp.year not in START_YEARS:
        raise InputError(f"the start time's year must be from {START_YEARS[0]} to {START_YEARS[-1]}")
    return timestamp.replace(tzinfo=timestamp.tzinfo or timezone).astimezone(UTC)


class Period(Model):
    """From `start` on each of `days` to the next `end`, which may be past midnight. Equal times mean 24 hours."""

    days: list[Day] = Field(default=list(DAYS), min_length=1, max_length=7)
    start: time
    end: time

    @field_validator("start", "end")
    @classmethod
    def _reject_utc_offset(cls, value: time) -> time:
        if value.tzinfo is not None:
            raise ValueError("give the time without a UTC offset: the schedule's time zone applies")
        return value

    def includes_time(self, local_time: datetime) -> bool:
        now = local_time.time()
        starts_today = DAYS[local_time.weekday()] in self.days
        if self.start < self.end:
            return starts_today and self.start <= now < self.end
        started_yesterday = DAYS[(local_time - timedelta(days=1)).weekday()] in self.days
        return (starts_today and now >= self.start) or (started_yesterday and now < self.end)


class Schedule(Model):
    timezone: ZoneInfo
    periods: list[Period] = Field(min_length=1, max_length=100)

    def includes_time(self, timestamp: datetime) -> bool:
        return any(period.includes_time(timestamp.astimezone(self.timezone)) for period in self.periods)
