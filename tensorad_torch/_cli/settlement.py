"""The default settlement date."""

import datetime


def next_business_day(day: datetime.date) -> datetime.date:
    """On SIFMA's calendar for the US bond market, where an early close is a business day."""
    import holidays

    calendar = holidays.financial_holidays("USGS")
    if not calendar.start_year <= day.year < calendar.end_year:
        raise ValueError(f"the bond market's holidays are not known for {day.year}; give --settle")
    return calendar.get_nth_working_day(day, 1)
