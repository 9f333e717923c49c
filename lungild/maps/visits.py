"""The order of a patient's visits, from what a manifest calls them."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime

_DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d %b %Y", "%d-%b-%Y"]
_DATE_FORMATS += ["%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %Y", "%B %Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y"]
_FIRST = re.compile(r"(?i)baseline|base|bl|pre|before|initial|first")
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?")
_DAYS_IN = {"d|days?": 1, "w|wks?|weeks?": 7, "m|mo|months?": 30.4, "y|yrs?|years?": 365.25}


def in_order(visits: Sequence[str], of_cohort: Collection[str]) -> list[str]:
    """By date, time or number, after any baseline. Where their names do not tell, as they are given.

    The whole cohort's visits decide whether a date begins with its day or its month.
    """
    first = [visit for visit in visits if _FIRST.fullmatch(visit)]
    later = [visit for visit in visits if visit not in first]
    return first + (_by_date(later, of_cohort) or _by_number(later) or later)


def _by_date(visits: list[str], of_cohort: Collection[str]) -> list[str] | None:
    dates_read = {form: sum(_date(visit, form) is not None for visit in of_cohort) for form in _DATE_FORMATS}
    orders = set()
    for form in _DATE_FORMATS:
        dates = {visit: date for visit in visits if (date := _date(visit, form))}
        if len(dates) == len(visits) and dates_read[form] == max(dates_read.values()):
            orders.add(tuple(sorted(dates, key=dates.__getitem__)))
    return list(orders.pop()) if len(orders) == 1 else None


def _date(visit: str, form: str) -> datetime | None:
    try:
        return datetime.strptime(re.sub(r"[ T]\d\d:\d\d.*", "", visit), form)
    except ValueError:
        return None


def _by_number(visits: list[str]) -> list[str] | None:
    values, wordings = {}, set()
    for visit in visits:
        numbers = _NUMBER.findall(visit)
        if len(numbers) != 1:
            return None
        wording = _NUMBER.sub("", visit).strip(" _-").casefold()
        days = next((days for unit, days in _DAYS_IN.items() if re.fullmatch(unit, wording)), None)
        values[visit] = float(numbers[0].replace(",", ".")) * (days or 1)
        if values[visit]:  # 0 comes first in any unit
            wordings.add("time" if days else wording)
    return sorted(values, key=values.__getitem__) if len(wordings) <= 1 else None
