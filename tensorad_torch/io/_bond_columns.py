"""Which column of a bond file holds what."""

import functools
import re
from dataclasses import dataclass

from . import _number_cells as numbers
from ._date_cells import date
from ._table import Column, Layout, Mask, PathLike, Table, name_key, read_table, spelled

_IDS = (
    "id", "cusip", "isin", "security id", "bond id", "identifier", "sedol", "symbol", "ticker",
    "bond", "security", "name", "description", "security description",
)  # fmt: skip
_COUPONS = ("coupon", "coupon rate", "cpn", "cpn rate")
_RATES = ("rate", "interest rate")  # the coupon only if nothing else is
_MATURITIES = ("maturity date", "maturity", "mat date", "matures", "redemption date")
_SIDES = (
    "clean",
    "bid",
    "ask",
    "offer",
    "mid",
    "last",
    "close",
    "closing",
    "buy",
    "sell",
    "market",
)
_PRICES = (
    "price", "px", "end of day", "current price",
    *(side for side in _SIDES if side not in ("clean", "closing", "market")),
    *(name for side in _SIDES for name in (f"{side} price", f"price {side}", f"px {side}")),
)  # fmt: skip
_FACES = (
    "face", "face value", "face amount", "par", "par value", "par amount", "nominal",
    "nominal value", "nominal amount", "notional", "principal amount", "quantity", "qty",
    "face amt", "par amt", "current face", "notional amount", "shares par", "par shares",
    "holding", "holdings", "position",
)  # fmt: skip
_ORIGINAL_FACES = ("original face", "orig face")  # the face only if nothing else is
_DIRECTIONS = ("long short", "l s", "side", "direction", "position", "payoff profile")
# By the keyword of Book.from_terms.
_TERMS = {
    "frequency": (
        "frequency", "freq", "coupon frequency", "coupon freq", "cpn freq", "payment frequency",
        "pay frequency", "interest frequency", "coupons per year", "payments per year",
        "pmt freq", "pay freq", "payment freq", "cpn frequency", "interest payment frequency",
        "frequency months", "coupon frequency months",
    ),
    "day_count": (
        "day count", "day count convention", "day count basis", "day cnt", "dcc", "accrual basis",
        "day cnt des", "day count conv", "day count method", "day basis", "interest basis",
    ),
    "dated": (
        "dated", "dated date", "accrual date", "accrual start", "accrual start date",
        "interest accrual date", "first accrual date",
    ),
    "first_coupon": (
        "first coupon", "first coupon date", "first cpn date", "first payment date",
        "first interest date", "first interest payment date",
    ),
    "redemption": ("redemption", "redemption value", "redemption price"),
    "ex_coupon_days": ("ex coupon days", "ex dividend days", "ex div days"),
}  # fmt: skip
_CALLS = (
    "call date", "call dt", "next call date", "nxt call dt", "first call date", "next call",
    "call price", "next call price", "call type", "callable",
)  # fmt: skip
_FEDINVEST = ("CUSIP", "type", "rate", "maturity", "call date", "buy", "sell", "end of day")
_LARGEST_BASIS_CODE = 4


@dataclass(frozen=True)
class BondColumns:
    id: Column | None
    coupon: Column
    maturity: Column
    price: Column
    face: Column | None
    terms: dict[str, Column]
    calls: list[Column]
    direction: Column | None  # one that marks some holding as short

    def figures(self) -> list[Column]:
        """Those that hold a bond's numbers, and do not describe it in words."""
        face = [self.face] if self.face else []
        return [self.coupon, self.maturity, self.price, *face, *self.terms.values()]


def _fedinvest_header(cells: list[str]) -> list[str] | None:
    """The US Treasury's FedInvest prices come without a header."""
    fits = (
        len(cells) >= len(_FEDINVEST)
        and re.search(r"MARKET.BASED|\b(BILL|NOTE|BOND|TIPS|FRN)$", cells[1].upper())
        and cells[0].startswith("912")
        and any(date(cells[3], order, 2000) for order in ("month-first", "day-first"))
        and all(not x or numbers.price(x.replace(",", "."), ".") >= 0 for x in cells[5:8])
    )
    return [*_FEDINVEST, *[""] * (len(cells) - len(_FEDINVEST))] if fits else None


def _header_likeness(needs: list[set[str]], cells: list[str]) -> float:
    keys = set(map(name_key, cells))
    return sum(not keys.isdisjoint(names) for names in needs) / len(needs)


def _is_live(column: Column) -> bool:
    return any(
        abs(numbers.amount(text, mark)) > 0 or numbers.price(text, mark) > 0
        for text in column.texts
        for mark in ".,"
    )


def _live_column(table: Table, named: list[Column], option: str) -> Column | None:
    """The only one that is not all zero or blank."""
    live = list(filter(_is_live, named)) if len(named) > 1 else named
    if len(live) > 1:
        found = " and ".join(repr(column.name) for column in live)
        raise table.error(f"columns {found} each hold values; name one with {spelled(option)}")
    return next(iter(live or named), None)


def _face_candidates(table: Table) -> list[Column]:
    """A "position" or a "holding" may as well be words."""
    return [
        column
        for column in table.named(_FACES) or table.named(_ORIGINAL_FACES)
        if not numbers.says_percent(column.name)
        and (not name_key(column.name).startswith(("holding", "position")) or _is_live(column))
    ]


def short_rows(column: Column) -> Mask:
    """Elsewhere an S may as well mean a side of the market."""
    words = ("short", "s") if name_key(column.name) in ("longshort", "ls") else ("short",)
    return column.map(lambda text: text.lower() in words, bool)


def _term_columns(table: Table) -> dict[str, Column]:
    found = {term: table.optional_column(*names) for term, names in _TERMS.items()}
    if not found["day_count"] and (basis := table.optional_column("basis")):
        amounts = (numbers.amount(text, mark) for text in basis.texts for mark in ".,")
        is_cost_basis = any(amount > _LARGEST_BASIS_CODE for amount in amounts)
        found["day_count"] = None if is_cost_basis else basis
    return {term: column for term, column in found.items() if column}


def read_bond_table(
    path: PathLike, sheet: str | None, **chosen: str | None
) -> tuple[Table, BondColumns]:
    """`chosen` has the user's `coupon_column` and the like."""
    required = {
        "coupon_column": (*_COUPONS, *_RATES),
        "maturity_column": _MATURITIES,
        "price_column": _PRICES,
    }
    needs = [{*map(name_key, (*names, chosen[x] or names[0]))} for x, names in required.items()]
    layout = Layout(functools.partial(_header_likeness, needs), "sheet", _fedinvest_header)
    table = read_table(path, layout, sheet)
    named = {x: table.chosen_column(name) for x, name in chosen.items() if name is not None}

    def optional(option: str, candidates: list[Column]) -> Column | None:
        return named.get(option) or _live_column(table, candidates, option)

    def needed(option: str, candidates: list[Column]) -> Column:
        return optional(option, candidates) or table.column(*required[option], option=option)

    return table, BondColumns(
        optional("id_column", table.named(_IDS)[:1]),
        needed("coupon_column", table.named(_COUPONS)),
        needed("maturity_column", []),
        needed("price_column", table.named(_PRICES)),
        optional("face_column", _face_candidates(table)),
        _term_columns(table),
        table.named(_CALLS),
        next((column for column in table.named(_DIRECTIONS) if short_rows(column).any()), None),
    )
