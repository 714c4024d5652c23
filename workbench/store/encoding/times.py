"""Times with their time zones, taken apart for the store and put together again."""

from datetime import datetime, time, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


def parts_of(moment: datetime | time) -> list[Any]:
    """Its text with the offset, its zone if the offset does not say it all, and any fold."""
    parts = [moment.isoformat(), _zone_of(moment.tzinfo)]
    return [*parts, moment.fold] if moment.fold else parts


def datetime_from(parts: list[Any], parse: Any = datetime.fromisoformat) -> Any:
    text, name, *fold = parts
    moment, zone = parse(text), _zone_from(name)
    if zone is None:
        return moment.replace(fold=1) if fold else moment
    if type(moment) is datetime:
        # `astimezone` would overflow in year 9999, and move a time that the clocks skip.
        for reading in (*fold, 0, 1):
            local = moment.replace(tzinfo=zone, fold=reading)
            if local.utcoffset() == moment.utcoffset():
                return local
    return moment.astimezone(zone)


def time_from(parts: list[Any] | str) -> time:
    if isinstance(parts, str):
        return time.fromisoformat(parts)
    text, name, *fold = parts
    moment = time.fromisoformat(text)
    return moment.replace(tzinfo=_zone_from(name) or moment.tzinfo, fold=len(fold))


def offset_parts(zone: timezone) -> list[Any]:
    offset = zone.utcoffset(None)
    is_named = zone.tzname(None) != timezone(offset).tzname(None)
    return [offset, zone.tzname(None)] if is_named else [offset]


def _zone_of(zone: tzinfo | None) -> str | tzinfo | None:
    """A zone that is returned as it is gets stored like any value, or is named as unstorable."""
    if key := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo's, or pytz's
        return str(key)
    if isinstance(zone, timezone) and len(offset_parts(zone)) > 1:
        return zone
    return None if zone is None or zone.utcoffset(None) is not None else zone


def _zone_from(stored: object) -> tzinfo | None:
    """None for one that this process does not have. The time then keeps its offset."""
    if isinstance(stored, str):
        try:
            return ZoneInfo(stored)
        except (ZoneInfoNotFoundError, ValueError):
            return None
    return stored if isinstance(stored, tzinfo) else None
