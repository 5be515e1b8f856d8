"""Columns that say who someone is: names, addresses, contacts, record numbers and free text."""

import re
from enum import Enum, auto

import numpy as np
import pandas as pd
from pandas.api import types

from tabaudit.arrays import Array, ColumnName
from tabaudit.data import vocabulary
from tabaudit.data.encoding import as_numbers, is_quantity, is_time

# With this many values or fewer, a column is a category unless its values give it away.
FEW_VALUES = 20
# Fewer values than this show nothing by being all different, or by looking like names.
FEWEST_VALUES = 5
# Enough values to judge a column's format by.
VALUES_READ = 300
# Cells are often typed loosely, and a list of names is never complete.
SHARE_IN_FORMAT = 0.3
# A category with a long tail has up to about 60% of its values held by one person each.
SHARE_OF_OWN_VALUES = 0.7
# Countries of birth give a small table a shorter tail than this.
LONG_TAIL = 30
NEARLY_ALL = 0.9
# A column that is merely called an id, with more people than this to a value, is a category.
MOST_HOLDERS = 20
WORDS_IN_FREE_TEXT = 5
# Postal codes have five digits, and measurements seldom all have the same six or more.
DIGITS_IN_A_KEY = 6
# Measurements this large are not spread evenly from zero, as random keys are.
LARGE_KEY = 10**7
# Numbers that are all different, where chance would give this many ties, were handed out.
TIES_AVOIDED = 10

CONTACT = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+"  # email
    # Dates, postal codes and decimals are not phone numbers.
    r"|^(?!\d{4}-\d\d-\d\d|\d\d?[-.]\d\d?[-.]\d{4}|\d{5}-\d{4}$|-?\d+\.\d+$)"
    r"\+?(?:[ ().-]{0,2}\d){7,}(?: ?x\d+)?$"  # phone, card or social security number
    r"|^[a-z]{2}\d\d(?: ?[a-z\d]){11,30}$"  # IBAN
    r"|^(?=.*\d)[\da-f-]{16,}$"  # UUID or hash
    r"|^\d+(?:\.\d+){3}$"  # IP address
)
STREET = re.compile(
    r"\d\w?,? .*\b(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|court|ct|close|place|pl"
    r"|boulevard|blvd|terrace|crescent|square|gardens|highway|rue|apt|suite)\b"
    r"|(?:stra(?:ss|ß)e|str\.|weg|gasse|platz|straat|gatan|\b(?:calle|via|rua) .*),? \d"
)
SERIAL_CODE = re.compile(r"^(?=.*[a-z])\S*\d{4}\S*$|^\d{6,}$")
PROPER_NOUNS = re.compile(r"^[^\W\d_a-z][^\W\d_]+(?:[ ,.'-]+[^\W\d_]+){0,3}\.?$")
# Countries stop short of this; surnames do not.
MANY_PROPER_NOUNS = 250


class Kind(Enum):
    PERSONAL_KEY = auto()
    """Its name or its format says that a value belongs to one person."""
    KEY = auto()
    """A number or code that was handed out, to people or to something else."""
    NAME = auto()
    OTHER = auto()
    """Addresses, free text, and any text whose values are mostly one person's own."""


def identifying_columns(X: pd.DataFrame, person: Array | None) -> list[ColumnName]:
    """The columns that must never reach a defended file.

    Parameters
    ----------
    X : the features.
    person : who each row belongs to, or None if each row is a different person.

    Returns
    -------
    The names of the identifying columns, in the table's order.

    >>> X = pd.DataFrame({"age": [40, 51, 62], "to": ["a@example.org", "b@example.org", None]})
    >>> identifying_columns(X, None)
    ['to']
    """
    return list(identifier_kinds(X, person))


def identifier_kinds(X: pd.DataFrame, person: Array | None) -> dict[ColumnName, Kind]:
    kinds = {name: _kind(name, column, person) for name, column in X.items()}
    return {name: kind for name, kind in kinds.items() if kind is not None}


def value_codes(column: pd.Series) -> tuple[Array, pd.Index]:
    """Each row's place among the column's values; -1 for a gap or a word such as "unknown"."""
    if is_quantity(column):
        return pd.factorize(column)  # type: ignore[no-any-return]
    codes, values = pd.factorize(column)
    values = pd.Index(np.asarray(values, dtype=object)).astype(str).str.strip()
    places, values = pd.factorize(values.where(~values.str.lower().isin(vocabulary.PLACEHOLDERS)))
    return np.append(places, -1)[codes], values


def is_named_as_category(name: ColumnName) -> bool:
    return bool(vocabulary.words_in(name) & vocabulary.CATEGORY)


def _kind(name: ColumnName, column: pd.Series, person: Array | None) -> Kind | None:
    if is_time(column) or types.is_bool_dtype(column):
        return None
    if isinstance(column.dtype, pd.CategoricalDtype) and is_quantity(column.cat.categories):
        column = pd.Series(np.asarray(column))
    if is_quantity(column) and not _is_whole(column):
        return None
    codes, values = value_codes(column)
    if len(values) < 2:
        return None
    holders = _holders(codes, person)
    by_name = _kind_by_name(name, holders, is_quantity(column))
    if by_name is Kind.PERSONAL_KEY:
        return by_name
    if not is_quantity(column):
        return _kind_of_text(name, values, holders) or by_name
    if _are_handed_out(name, as_numbers(pd.Series(values)), holders):
        return Kind.KEY
    return by_name


def _is_whole(column: pd.Series) -> bool:
    # The first rows settle most columns of a large table. No record is numbered infinity.
    if any((as_numbers(part) % 1 > 0).any() for part in (column.iloc[:100], column)):
        return False
    return not column.isin([np.inf, -np.inf]).any()


def _holders(codes: Array, person: Array | None) -> Array:
    """For each value, the number of people who have it."""
    if person is not None:
        codes = pd.DataFrame({"value": codes, "person": person}).drop_duplicates()["value"]
    return np.bincount(codes[codes >= 0])


def _kind_by_name(name: ColumnName, holders: Array, numeric: bool) -> Kind | None:
    words = vocabulary.words_in(name)
    if words & vocabulary.MEASURE or len(holders) < FEWEST_VALUES:
        return None
    many = len(holders) > FEW_VALUES
    seldom_shared = many and np.median(holders) <= MOST_HOLDERS
    if is_named_as_category(name):
        is_staff_name = words & vocabulary.NAME and words & vocabulary.STAFF
        return Kind.OTHER if is_staff_name else None
    qualifiers = words - vocabulary.KEY
    if qualifiers and qualifiers <= vocabulary.PERSON | vocabulary.PERSONAL_KEY:
        says_id = bool(words & {"id", "identifier"})
        if many or says_id:
            return Kind.PERSONAL_KEY
    if not numeric and words & vocabulary.NAME and (many or words <= vocabulary.OWN_NAME):
        return Kind.NAME
    if not numeric and words & vocabulary.ADDRESS:
        return Kind.OTHER
    is_key = words & {"id", "identifier", "uuid", "guid"} or qualifiers <= vocabulary.RECORD
    if seldom_shared and words and (is_key or (words & vocabulary.PERSONAL_KEY and not numeric)):
        return Kind.KEY
    return None


def _kind_of_text(name: ColumnName, values: pd.Index, holders: Array) -> Kind | None:
    # Chosen by hash, so that the order of the rows does not matter.
    chosen = np.argsort(pd.util.hash_array(np.asarray(values, dtype=object)))[:VALUES_READ]
    read = [str(value) for value in values[chosen]]
    lower = [value.lower() for value in read]
    words = [re.findall(r"[^\W\d_]+", value) for value in lower]
    own_values = np.mean(holders == 1)
    mostly_own = np.sum(holders == 1) > holders.sum() / 2
    length = np.mean([len(value.split()) for value in read])
    if _share(STREET, lower) >= SHARE_IN_FORMAT:
        return Kind.OTHER
    if is_named_as_category(name) and not vocabulary.words_in(name) & vocabulary.STAFF:
        is_own = len(values) > FEW_VALUES and own_values >= NEARLY_ALL
        has_emails = np.mean(["@" in value for value in read]) >= SHARE_IN_FORMAT
        return Kind.OTHER if is_own or has_emails else None
    if _share(CONTACT, lower) >= SHARE_IN_FORMAT:
        return Kind.PERSONAL_KEY if length < WORDS_IN_FREE_TEXT else Kind.OTHER
    if len(values) < FEWEST_VALUES:
        return None
    named = np.mean([not vocabulary.PERSONAL_NAMES.isdisjoint(parts) for parts in words])
    if named >= SHARE_IN_FORMAT:
        return Kind.NAME if length < WORDS_IN_FREE_TEXT else Kind.OTHER
    if len(values) <= FEW_VALUES:
        return Kind.OTHER if mostly_own else None
    if _share(SERIAL_CODE, lower) >= NEARLY_ALL and np.median(holders) <= MOST_HOLDERS:
        return Kind.KEY
    if len(values) > MANY_PROPER_NOUNS and _share(PROPER_NOUNS, read) >= NEARLY_ALL:
        return Kind.NAME
    has_own_tail = own_values >= SHARE_OF_OWN_VALUES and np.sum(holders == 1) >= LONG_TAIL
    if mostly_own or has_own_tail or length >= WORDS_IN_FREE_TEXT:
        return Kind.OTHER
    return None


def _share(pattern: re.Pattern[str], values: list[str]) -> float:
    return float(np.mean([pattern.search(value) is not None for value in values]))


def _are_handed_out(name: ColumnName, values: Array, holders: Array) -> bool:
    """Whether whole numbers are labels. `values` are in the order of their first rows."""
    # Zero and negative numbers stand for "none".
    holders, values = holders[values > 0], values[values > 0]
    if len(values) <= FEW_VALUES:
        return False
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    is_own = np.mean(holders > 1) < 1 / TIES_AVOIDED
    ties_by_chance = len(values) ** 2 / (2 * (high - low))
    counts_up = holders.max() == 1 and (np.diff(values) > 0).all()
    if counts_up or (is_own and ties_by_chance >= TIES_AVOIDED * max(1, int(np.sum(holders > 1)))):
        return True
    if vocabulary.words_in(name) & (vocabulary.MEASURE | vocabulary.CATEGORY):
        return False
    is_round = np.mean(values % 10 == 0) > 1 / 2
    is_date = low > 19000000 and high < 21000000 and (values // 100 % 100 <= 12).all()
    if is_round or is_date:
        return False
    same_width = len(f"{low:.0f}") == len(f"{high:.0f}") >= DIGITS_IN_A_KEY
    spread_evenly = high >= LARGE_KEY and middle > 0.4 * high
    return bool(same_width or spread_evenly)
