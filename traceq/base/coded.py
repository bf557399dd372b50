"""A column of values that repeat, such as names, stored as numbers."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
U = TypeVar("U")
_Numbers = NDArray[np.int64]


@dataclass
class Coded(Generic[T]):
    """Each code is a position in `values`, or -1 for none."""

    codes: _Numbers
    values: Sequence[T]

    @staticmethod
    def of(items: Iterable[U]) -> "Coded[U]":
        positions: dict[U, int] = numbering()
        return Coded(np.fromiter(map(positions.__getitem__, items), np.int64), list(positions))

    @staticmethod
    def joined(parts: Iterable["Coded[U]"]) -> "Coded[U]":
        codes: list[_Numbers] = [np.zeros(0, np.int64)]
        values: list[U] = []
        for part in parts:
            codes.append(np.where(part.codes < 0, -1, part.codes + len(values)))
            values += part.values
        return Coded(np.concatenate(codes), values).distinct()

    def __getitem__(self, position: int) -> T:
        return self.values[int(self.codes[position])]

    def only(self, chosen: NDArray[Any]) -> "Coded[T]":
        """By a mask, or by positions of which -1 gives none."""
        if chosen.dtype == np.bool_:
            return Coded(self.codes[chosen], self.values)
        return Coded(np.concatenate((self.codes, [-1])).take(chosen), self.values)

    def where(self, test: Callable[[T], object]) -> NDArray[np.bool_]:
        passes = np.array([*(bool(test(value)) for value in self.values), False])
        return passes.take(self.codes) if passes.any() else np.zeros(len(self.codes), np.bool_)

    def numbers(self, convert: Callable[[T], int | None], otherwise: int = -1) -> _Numbers:
        converted = (otherwise if each is None else each for each in map(convert, self.values))
        found: _Numbers = np.array([*converted, otherwise], np.int64)[self.codes]
        return found

    def map(self, convert: Callable[[T], U]) -> "Coded[U]":
        return Coded(self.codes, [convert(value) for value in self.values])

    def used(self) -> "Coded[T]":
        """Without the values that no row has."""
        is_used = np.zeros(len(self.values) + 1, np.bool_)
        is_used[self.codes] = True
        renumbered = np.cumsum(is_used) - 1
        renumbered[-1] = -1
        kept = itertools.compress(self.values, is_used.tobytes())
        return Coded(renumbered.take(self.codes), list(kept))

    def distinct(self) -> "Coded[T]":
        """With one code for equal values."""
        return Coded.of(self.values).only(self.codes)

    def tolist(self) -> list[T | None]:
        values = [*self.values, None]
        return [values[code] for code in self.codes.tolist()]


def numbering(*first: T) -> dict[T, int]:
    """It gives the next number to each key that it has not seen."""
    numbers = itertools.count()
    return defaultdict(numbers.__next__, zip(first, numbers, strict=False))


def combined(make: Callable[..., T], *columns: "Coded[Any] | NDArray[Any]") -> Coded[T]:
    """Calls `make` once for each distinct row. Plain columns hold small numbers, from -1 up."""
    first, codes = distinct_rows(*(c.codes if isinstance(c, Coded) else c for c in columns))
    rows = ((c.only(first) if isinstance(c, Coded) else c[first]).tolist() for c in columns)
    return Coded(codes, list(map(make, *rows)))


def distinct_rows(*columns: NDArray[Any]) -> tuple[_Numbers, _Numbers]:
    """The first row of each kind, and every row's kind."""
    key, most = np.zeros(len(columns[0]), np.int64), 1
    # Up to this size, a table of every possible key is quicker than a sort.
    largest_table = 4 * len(key)
    for column in columns if len(key) else ():
        least = int(column.min())
        if (choices := int(column.max()) - least + 1) > 1:
            if 1 < most <= largest_table < most * choices:
                place = np.cumsum(np.bincount(key) > 0) - 1
                key, most = place.take(key), int(place[-1]) + 1
            if most * choices >= 1 << 62:
                key, most = ranked(key)
            key *= choices
            key += column
            key -= least
            most *= choices
    if most > largest_table:
        key, most = ranked(key)
    first = np.full(most, len(key))
    np.minimum.at(first, key, np.arange(len(key)))
    occurs, kind = np.flatnonzero(first < len(key)), np.empty_like(first)
    kind[occurs] = np.arange(len(occurs))
    return first[occurs], kind.take(key)


def ranked(values: _Numbers) -> tuple[_Numbers, int]:
    """Each value's place among the distinct ones in order, and how many those are."""
    distinct, place = np.unique(values, return_inverse=True)
    return place, len(distinct)


def occurrences(values: _Numbers) -> _Numbers:
    """For each value, how often it has occurred before."""
    order, found = np.argsort(values, kind="stable"), np.empty_like(values)
    found[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return found
