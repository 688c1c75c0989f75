"""Simulation studies: many data sets, several analyses, and how well each finds the truth."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.core.errors import DataError, EpimendError, OptionError, counted
from epimend.core.files import PathLike
from epimend.core.parallel import parallel_map, resolve_seed, stream
from epimend.facts.fact import Fact, methods_in
from epimend.facts.simulation import Rehearsed, RunsAnalysed, RunsFailed
from epimend.imputation.options import require_count
from epimend.report import cells
from epimend.report.cells import Printout
from epimend.report.document import Document, Section, grid, notes, picture
from epimend.report.subject import Plots, Subject
from epimend.stats.performance import performance

if TYPE_CHECKING:
    from epimend.report.style import Plot

Generator = Callable[[np.random.Generator], Any]
Analysis = Callable[[Any, int], Any]
STATISTICS = ["estimate", "se", "ci_low", "ci_high"]
MOST_RUNS = 1_000_000


@dataclass(frozen=True, repr=False, eq=False)
class SimulationStudy(Subject):
    estimates: pd.DataFrame  # a row for each run, analysis and term
    failures: pd.DataFrame  # run, analysis, error
    runs: int
    seed: int
    title: str
    unspoiled: pd.DataFrame | None = None  # as ``estimates``, before each run's data were spoiled

    def table(self) -> pd.DataFrame:
        """Performance by analysis and term. Each ``*_mcse`` is a Monte Carlo standard error.

        The measures are over the runs that gave an estimate; ``failed`` counts the others. A
        rehearsal adds ``shift``: the mean distance from the estimate on the same rows unspoiled,
        in the standard errors of that estimate.

        Examples
        --------
        >>> coverage = result.table()["coverage"]
        """
        rows = {}
        for key, own in self.estimates.groupby(["analysis", "term"], sort=False):
            measures = performance(*own[["truth", *STATISTICS]].to_numpy(float).T)
            if self.unspoiled is not None:
                pairs = own.merge(self.unspoiled, on=["run", "term"], suffixes=("", "_whole"))
                shifts = (pairs["estimate"] - pairs["estimate_whole"]) / pairs["se_whole"].mean()
                measures |= {"shift": shifts.mean(), "shift_mcse": shifts.sem()}
            rows[key] = {"truth": own["truth"].mean(), **measures, "failed": self.runs - len(own)}
        for analysis in self.failures["analysis"].unique():
            if not any(name == analysis or name.startswith(f"{analysis}, ") for name, _ in rows):
                rows[analysis, ""] = {"failed": self.runs}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["analysis", "term"])

    def _facts(self) -> Iterator[Fact]:
        yield RunsAnalysed(self.runs, self.seed)
        if "shift" in (table := self.table()):
            shifts = table["shift"].drop("Intercept", level="term", errors="ignore").dropna().abs()
            yield Rehearsed(tuple(shifts.groupby("analysis", sort=False).max().items()))
        for analysis, errors in self.failures.groupby("analysis", sort=False)["error"]:
            yield RunsFailed(analysis, len(errors), errors.iloc[0])

    def _printout(self) -> Printout:
        return Printout(self.title, cells.performance(self.table()), list(self._facts()))

    def _plots(self) -> Plots:
        return {"performance": self._performance_plot}

    def _performance_plot(self) -> "Plot":
        from epimend.report.simulation import performance_plot

        return performance_plot(self.table(), self.title)

    def _document(self) -> Document:
        shown = self._printout()
        blocks = [
            grid(shown.main, " ".join(methods_in(shown.facts))),
            *notes(shown.facts),
            picture(self._performance_plot, "Bias and coverage, with 95% Monte Carlo intervals."),
        ]
        sections, provenance = [Section("Result", blocks)], {"Seed": str(self.seed)}
        return Document("Simulation study", self.title, sections, [("", shown.facts)], provenance)


def study(
    generator: Generator,
    analyses: Mapping[str, Analysis],
    runs: int = 1000,
    *,
    seed: int | None = None,
    workers: int | None = None,
    checkpoint: PathLike | None = None,
    title: str = "Simulation study",
) -> SimulationStudy:
    """Analyse many simulated data sets, and compare the estimates with the truth.

    Parameters
    ----------
    generator
        Takes a NumPy random generator, and returns something whose ``truth`` gives the true
        value of each term, such as a :class:`Simulated`.
    analyses
        By name: a function of that object and a seed. It returns a result, a table with
        ``estimate``, ``se``, ``ci_low`` and ``ci_high`` by term, or a dict of either.
    runs, seed, workers
        How many data sets, their seed, and the processes; by default as the job needs.
    checkpoint
        A file to which each run is added as it ends. The same call resumes from it, and a
        larger ``runs`` extends it.
    title
        For the table, the plot and the checkpoint.

    Examples
    --------
    >>> import epimend as em
    >>> analyses = {"complete data": lambda made, seed: em.fit(made.complete, made.formula)}
    >>> result = em.simulate.study(lambda rng: em.simulate.hiv(200, seed=rng), analyses, 5, seed=1)
    """
    require_count("runs", runs, MOST_RUNS)
    journal = _Journal(checkpoint, title, list(analyses), seed)
    job = partial(_run, generator, dict(analyses), journal.seed)
    parallel_map(job, range(len(journal.records), runs), workers, "Simulating", journal.add)
    records = journal.records[:runs]
    estimates = [[run, *row] for run, record in enumerate(records) for row in record["estimates"]]
    failures = [[run, *row] for run, record in enumerate(records) for row in record["failures"]]
    return SimulationStudy(
        pd.DataFrame(estimates, columns=["run", "analysis", "term", "truth", *STATISTICS]),
        pd.DataFrame(failures, columns=["run", "analysis", "error"]),
        runs,
        journal.seed,
        f"{title}: {counted(runs, 'run')}, seed {journal.seed}",
    )


def _run(generator: Generator, analyses: dict[str, Analysis], seed: int, run: int) -> dict:
    rng = stream(seed, run)
    analysis_seed = int(rng.integers(2**31))
    simulated = generator(rng)
    truth = dict(simulated.truth)
    record: dict[str, list] = {"estimates": [], "failures": []}
    for name, analysis in analyses.items():
        try:
            results = analysis(simulated, analysis_seed)
            several = results if isinstance(results, Mapping) else {"": results}
            for part, result in several.items():
                label = f"{name}, {part}" if part else name
                record["estimates"] += [[label, *row] for row in _rows(result, truth)]
        except OptionError:
            raise  # it would fail in every run
        except Exception as error:
            record["failures"].append([name, f"{type(error).__name__}: {error}"])
    return record


def _rows(result: Any, truth: dict[str, float]) -> list[list[Any]]:
    table = result if isinstance(result, pd.DataFrame) else result.table()
    values = np.column_stack([table[name].to_numpy(float) for name in STATISTICS])
    found = {term: row for term, row in zip(table.index, values, strict=True) if term in truth}
    if not found or not np.isfinite(list(found.values())).all():
        raise DataError(f"There is no finite estimate for the terms {list(truth)}.")
    return [[term, float(truth[term]), *row.tolist()] for term, row in found.items()]


class _Journal:
    """Finished runs in order; on disk, a line of JSON for the study and then one for each run."""

    def __init__(
        self, path: PathLike | None, title: str, analyses: list[str], seed: int | None
    ) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.records: list[dict] = []
        self.seed = resolve_seed(seed)
        header = {
            "format": "epimend simulation",
            "version": 1,
            "title": title,
            "analyses": analyses,
        }
        if self.path is None:
            return
        if not (self.path.exists() and self.path.stat().st_size):
            self._append(header | {"seed": self.seed})
            return
        whole, newline, _ = self.path.read_bytes().rpartition(b"\n")
        try:
            saved, *self.records = map(json.loads, whole.split(b"\n"))
            self.seed = saved["seed"] if seed is None else seed
        except (ValueError, LookupError, TypeError):
            saved = None
        if saved != header | {"seed": self.seed}:
            raise OptionError(
                f"{str(path)!r} is not the checkpoint of this study with this seed. Repeat the "
                "call that began it, or name another file."
            )
        with self.path.open("r+b") as file:
            file.truncate(len(whole + newline))  # an interruption may have left half a line

    def add(self, record: dict) -> dict:
        self.records.append(record)
        self._append(record)
        return record

    def _append(self, line: dict) -> None:
        if self.path is None:
            return
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise EpimendError(f"Cannot write {str(self.path)!r}: {error.strerror}.") from error
