"""(start, stop] rows from a table of people and a table of their visits."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from epimend.analysis.options import TimeUpdatedCall
from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, OptionError, listing
from epimend.core.options import takes
from epimend.data.column import MISSING_WORDS, Column
from epimend.data.quoting import takes_backticks
from epimend.data.table import Table
from epimend.models.families.outcomes import yes_or_no
from epimend.models.families.survival import EMPTY_FOLLOW_UP
from epimend.stats.risk_sets import time_ranks


@dataclass(frozen=True)
class Clock:
    """Times as ranks, so that a person and a time make one whole number that sorts."""

    times: FloatArray  # by rank
    entries: IntArray  # keys, by person
    exits: IntArray
    visits: IntArray  # keys, by visit
    lapses: dict[float, IntArray]  # by gap: the key at which each visit's values lapse

    @classmethod
    def of(
        cls, entry: FloatArray, exit_: FloatArray, who: IntArray, when: FloatArray, gaps: set[float]
    ) -> "Clock":
        # Computed times come first, so that a recorded one stands for any that rounding splits.
        parts = [*(np.minimum(when + gap, exit_[who]) for gap in gaps), when, entry, exit_]
        every = np.concatenate(parts)
        ranks = time_ranks(every)
        times = np.empty(ranks.max() + 1)
        times[ranks] = every
        *lapses, visits, entries, exits = np.split(ranks, np.cumsum([*map(len, parts[:-1])]))
        base = np.arange(len(entry)) * len(times)
        by_gap = {gap: base[who] + each for gap, each in zip(gaps, lapses, strict=True)}
        return cls(times, base + entries, base + exits, base[who] + visits, by_gap)


@takes_backticks
@takes(TimeUpdatedCall)
def time_updated(call: TimeUpdatedCall) -> pd.DataFrame:
    """Split each person's follow-up wherever a marker is measured or lapses.

    A value applies from just after its visit; a visit that lacks it leaves the earlier in force.

    Returns
    -------
    DataFrame
        The people's columns, ``start``, ``stop``, the event and the markers.

    Examples
    --------
    >>> import pandas as pd
    >>> import epimend as em
    >>> people = pd.DataFrame({"id": [1], "days": [300], "died": [1]})
    >>> visits = pd.DataFrame({"id": [1, 1], "day": [0, 180], "cd4": [90, 140]})
    >>> em.time_updated(people, visits, id="id", time="day", stop="days", event="died")
       id  start   stop  died  cd4
    0   1    0.0  180.0     0   90
    1   1  180.0  300.0     1  140
    """
    people, visits = (_table(data, call.kinds) for data in (call.people, call.visits))
    start, stop, time, event = call.start, call.stop, call.time, call.event
    who = _owners(people, visits, call.id)
    entry, exit_, when = _times(people, visits, who, start, stop, time)
    names = _markers(people, visits, who, call.markers, {call.id, time})
    gaps = _gaps(call.gap, names)
    happened, event_name = yes_or_no(people, event), event if event in people else "event"
    endings = {event_name: happened}
    if call.competing is not None:
        endings["competing"] = yes_or_no(people, call.competing) * (1 - happened)
    replaced: tuple[str, ...] = (stop, event, start) if start == "start" else (stop, event)
    replaced += ("competing",) * (call.competing == "competing")
    kept = [name for name in people.names if name not in replaced]
    columns = [*kept, "start", "stop", *endings, *names]
    if clashes := sorted({name for name in columns if columns.count(name) > 1}):
        raise DataError(f"The rows would have two columns named {listing(clashes)}. Rename one.")
    clock = Clock.of(entry, exit_, who, when, set(gaps.values()))
    if (backwards := clock.exits <= clock.entries).any():
        raise DataError(
            f"{stop!r} does not come after {start or 'zero'} in {people.name_rows(backwards)} of "
            f"the people. {EMPTY_FOLLOW_UP}"
        )
    order = np.argsort(clock.visits, kind="stable")
    measured = {name: _measured(visits, name, order, clock.visits) for name in names}
    lapses = {name: clock.lapses[gaps[name]][rows] for name, rows in measured.items()}
    cuts = [clock.entries]
    for name, rows in measured.items():
        keys, lapse = clock.visits[rows], lapses[name]
        cuts += [keys, lapse[lapse < np.append(keys[1:], np.iinfo(np.intp).max)]]
    keys = np.sort(np.concatenate(cuts), kind="stable")
    person = keys // len(clock.times)
    wanted = (keys >= clock.entries[person]) & (keys < clock.exits[person])
    wanted &= np.diff(keys, prepend=-1) > 0
    keys, person = keys[wanted], person[wanted]
    last = np.diff(person, append=len(people)) > 0
    ends = np.where(last, clock.exits[person], np.roll(keys, -1))
    result = {name: people.series(name).array.take(person) for name in kept}
    result["start"], result["stop"] = (clock.times[x % len(clock.times)] for x in (keys, ends))
    for name, ending in endings.items():
        status = np.where(last, ending[person], 0)
        result[name] = status if np.isnan(status).any() else status.astype(np.int64)
    for name, rows in measured.items():
        # An earlier person's values have all lapsed, at the latest when that person left.
        latest = np.searchsorted(clock.visits[rows], keys, side="right") - 1
        current = keys < np.append(lapses[name], -1)[latest]
        source = np.where(current, np.append(rows, -1)[latest], -1)
        result[name] = visits.series(name).array.take(source, allow_fill=True)
    return pd.DataFrame(result)


def _table(data: Any, kinds: Mapping[str, str]) -> Table:
    whole = Table(data)
    return Table(whole.frame, {name: kind for name, kind in kinds.items() if name in whole})


def _absent(series: pd.Series) -> BoolArray:
    absent = series.isna().to_numpy()
    if pd.api.types.is_numeric_dtype(series):
        return absent
    return absent | series.astype(str).str.strip().isin(MISSING_WORDS).to_numpy()


def _owners(people: Table, visits: Table, name: str) -> IntArray:
    ids = people.series(name)
    if (wrong := ids.duplicated(keep=False).to_numpy() | _absent(ids)).any():
        raise DataError(
            f"{name!r} is repeated or missing in {people.name_rows(wrong)} of the people. That "
            "table needs exactly one row for each person."
        )
    who = pd.Index(ids).get_indexer(visits.series(name))
    if (who < 0).any():
        raise DataError(
            f"{name!r} matches nobody in {visits.name_rows(who < 0)} of the visits. Remove "
            "those visits, or give the column the same type in both tables."
        )
    return who


def _times(
    people: Table, visits: Table, who: IntArray, start: str | None, stop: str, time: str
) -> tuple[FloatArray, FloatArray, FloatArray]:
    def read(table: Table, name: str) -> Column:
        if table[name].storage == "labels":
            raise DataError(f"{name!r} holds text, not times. Convert it to numbers or dates.")
        table.require_complete(table[name], "rows cannot be split at unknown times")
        return table[name]

    when, exit_ = read(visits, time), read(people, stop)
    entry = Column("", "", np.zeros(len(people))) if start is None else read(people, start)
    dated = [column.storage == "date" for column in (entry, exit_, when)]
    if any(dated) and not all(dated):
        raise DataError(
            f"{stop!r}, {time!r} and start= must be all dates or all numbers. With dates, name "
            "the date of entry in start=."
        )
    origin = entry.values * all(dated)
    return entry.values - origin, exit_.values - origin, when.values - origin[who]


def _markers(people: Table, visits: Table, who: IntArray, given: Any, keys: set[str]) -> list[str]:
    if given is not None:
        return [given] if isinstance(given, str) else list(dict.fromkeys(given))

    def repeats_people(name: str) -> bool:
        own, theirs = visits.series(name), people.series(name)
        known = own.notna().to_numpy()
        same = (
            pd.Series(own.to_numpy(object)[known])
            == theirs.to_numpy(object, na_value=None)[who[known]]
        )
        return bool(same.all())

    names = [name for name in visits.names if name not in keys]
    return [name for name in names if not (name in people and repeats_people(name))]


def _gaps(gap: Any, names: list[str]) -> dict[str, float]:
    gaps = dict(gap) if isinstance(gap, Mapping) else dict.fromkeys(names, gap)
    if strangers := [name for name in gaps if name not in names]:
        raise OptionError(f"gap= names {listing(strangers)}, but the markers are {listing(names)}.")
    if not all(x is None or (isinstance(x, Real) and float(x) > 0) for x in gaps.values()):
        raise OptionError(f"gap={gap!r} must be a positive length of time, in days for dates.")
    return {name: float(gaps.get(name) or np.inf) for name in names}


def _measured(visits: Table, name: str, order: IntArray, keys: IntArray) -> IntArray:
    """The visits that have a value of the marker, by person and time."""
    series = visits.series(name)
    # A code such as -99 would displace the last true value, so it is refused here.
    absent = visits[name].missing if pd.api.types.is_numeric_dtype(series) else _absent(series)
    rows = order[~absent[order]]
    again = np.flatnonzero(np.diff(keys[rows]) == 0)
    clash = again[series.iloc[rows[again]].to_numpy() != series.iloc[rows[again + 1]].to_numpy()]
    if len(clash):
        chosen = np.isin(np.arange(len(visits)), [rows[clash], rows[clash + 1]])
        raise DataError(
            f"{name!r} has different values for one person at one time, in "
            f"{visits.name_rows(chosen)} of the visits. Keep one, or average them."
        )
    return rows
