"""Sources of imputations. Each can be asked for more, and goes on where it left off."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, EpimendError
from epimend.core.parallel import parallel_map, single_threaded, stream
from epimend.imputation.choice import few_studies
from epimend.imputation.emb import Draws, EmBootstrap
from epimend.imputation.loop import Chain, Loop
from epimend.imputation.predictors import label_of
from epimend.imputation.problem import Problem
from epimend.stats.mixing import mixing

FEWEST_CHAINS, MOST_CHAINS = 4, 20
CYCLE_SCHEDULE = (10, 15, 21, 30, 42, 60, 90, 135, 200, 300)
RHAT_WANTED, RHAT_TOLERATED = 1.2, 1.5

Cells = dict[str, FloatArray]  # by variable: (imputations, unknown rows), as the table encodes them
Store = Callable[[Draws], None]


@dataclass
class Account:
    """What a sampler did."""

    models: list[tuple[str, str, str]] = field(default_factory=list)  # variable, model, predictors
    notes: list[str] = field(default_factory=list)
    cycles: int = 0
    traces: dict[str, FloatArray] = field(default_factory=dict)  # by quantity: (chains, cycles)
    rhat: dict[str, float] = field(default_factory=dict)
    acceptance: dict[str, float] = field(default_factory=dict)


class Sampler:
    """On its own, it has nothing to draw. ``key`` tells its random streams from others'."""

    def __init__(self, problem: Problem, seed: int, key: tuple[int, ...]) -> None:
        self.problem, self.seed, self.key = problem, seed, key
        self.account = Account()
        self.drawn = 0

    def draw(self, count: int, workers: int | None) -> Cells:
        uncertain = self.problem.uncertain
        cells = {name: np.empty((count, len(each.rows))) for name, each in uncertain.items()}
        places = iter(range(count))

        def store(draws: Draws) -> None:
            k = next(places)
            for name, variable in uncertain.items():
                cells[name][k] = variable.decode(draws[name])

        self._draw(count, workers, store)
        self.drawn += count
        return cells

    def _draw(self, count: int, workers: int | None, store: Store) -> None:
        """Hand each new imputation to ``store``, in order."""

    def _streams(self, first: int, count: int) -> list[np.random.Generator]:
        return [stream(self.seed, *self.key, k) for k in range(first, first + count)]


class JointSampler(Sampler):
    def __init__(self, problem: Problem, seed: int, key: tuple[int, ...]) -> None:
        super().__init__(problem, seed, key)
        self.model = EmBootstrap(problem)
        known = [predictor.name for predictor in self.model.predictors]
        labels = {name: label_of(variable) for name, variable in problem.uncertain.items()}
        for name, label in labels.items():
            others = [*known, *(other for other in labels.values() if other != label)]
            self.account.models.append((name, "joint normal", ", ".join(others)))
        self.account.notes += self.model.notes

    def _draw(self, count: int, workers: int | None, store: Store) -> None:
        streams = self._streams(self.drawn, count)
        parallel_map(self.model.draw, streams, workers, "Imputing", store, self.problem.size)


class ChainSampler(Sampler):
    """Runs parallel chains until they mix, and then takes their states, well spaced.

    With a fixed number of cycles, every imputation has a chain of its own instead.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        key: tuple[int, ...],
        compatible: bool,
        across: str | None,
    ) -> None:
        super().__init__(problem, seed, key)
        self.loop = loop = Loop(problem, compatible, across)
        self.chains: list[Chain] = []
        self.unused = 0  # chains whose present state has yet to become an imputation
        for step in loop.steps:
            names = [predictor.name for predictor in step.predictors]
            model = step.model_name + ", weighed by the analysis model" * step.accepts
            self.account.models.append((step.variable.name, model, ", ".join(names)))
            if np.count_nonzero(step.variable.informed) < 2 * (len(names) + 1):
                self.account.notes.append(
                    f"{step.variable.name!r} has few observed values for its predictors, so its "
                    "model was regularised."
                )

    def _draw(self, count: int, workers: int | None, store: Store) -> None:
        loop, cycles = self.loop, self.problem.options.cycles
        if cycles is not None or not loop.iterates:
            chains = self._advanced(self._started(count, workers), cycles or 1, True, workers)
            if not self.drawn:
                self._record(chains)
            while chains:
                store(chains.pop(0).imputation)
            return
        if not self.chains:
            self._mix(min(max(count, FEWEST_CHAINS), MOST_CHAINS), workers)
        for k in range(self.drawn, self.drawn + count):
            turn = k % len(self.chains)
            if not self.unused:
                self.unused = min(self.drawn + count - k, len(self.chains) - turn)
                due = slice(turn, turn + self.unused)
                # Mixing took about five times as long as a chain needs to forget a value.
                spacing = self.account.cycles // (2 if loop.estimates_errors else 3)
                self.chains[due] = self._advanced(self.chains[due], spacing, True, workers)
            self.unused -= 1
            store(self.chains[turn].imputation)

    def _started(self, count: int, workers: int | None) -> list[Chain]:
        problem, loop, streams = self.problem, self.loop, self._streams(self.drawn, count)
        if not loop.iterates:
            return [Chain(rng) for rng in streams]
        with single_threaded():
            joint = EmBootstrap(problem if few_studies(problem) else replace(problem, studies=None))
        start = partial(loop.start, joint)
        chains = parallel_map(start, streams, workers, "Starting chains", arrays=problem.size)
        if not self.drawn:
            with single_threaded():
                loop.find_rivals(chains[0])
            self.account.notes += [
                f"{name} depends on imputed values, so imputation modelled its hazard too."
                for name in loop.rivals
            ]
        return chains

    def _advanced(
        self, chains: list[Chain], cycles: int, redraw_errors: bool, workers: int | None
    ) -> list[Chain]:
        jobs = [(chain, cycles, redraw_errors) for chain in chains]
        return parallel_map(
            partial(_advance, self.loop), jobs, workers, "Imputing", arrays=self.loop.arrays
        )

    def _mix(self, count: int, workers: int | None) -> None:
        """Error parameters stay at their estimates meanwhile, so the chains share one target."""
        chains = self._started(count, workers)
        for cycles in CYCLE_SCHEDULE:
            chains = self._advanced(chains, cycles - len(chains[0].trace), False, workers)
            state = mixing(np.array([chain.trace for chain in chains]))
            if not (state.drifting.any() or (state.rhat > RHAT_WANTED).any()):
                break
        else:
            worst = int(np.nanargmax(state.rhat + 100 * state.drifting))
            verdict = f"the {self.loop.traced[worst]} (R-hat {state.rhat[worst]:.2f})"
            if state.drifting.any() or (count >= 5 and state.rhat[worst] > RHAT_TOLERATED):
                raise ConvergenceError(
                    f"After {cycles} cycles the chains still disagree on {verdict}. The data say "
                    "little about it: simplify the model, drop near-duplicate columns, or set "
                    "cycles= higher and judge the traces yourself."
                )
            self.account.notes.append(f"The chains mixed slowly for {verdict}.")
        self._record(chains)
        self.chains, self.unused = chains, 0 if self.loop.estimates_errors else count

    def _record(self, chains: list[Chain]) -> None:
        account, names = self.account, self.loop.traced
        traces = np.array([chain.trace for chain in chains])
        account.cycles = traces.shape[1]
        account.rhat = dict(zip(names, map(float, mixing(traces).rhat), strict=True))
        traces = np.moveaxis(self.loop.in_user_units(traces), 2, 0)
        account.traces = dict(zip(names, traces, strict=True))
        for k, step in enumerate(self.loop.steps):
            if visits := sum(chain.states[k].visits for chain in chains):
                accepted = sum(chain.states[k].acceptance for chain in chains)
                account.acceptance[step.variable.name] = accepted / visits


def _advance(loop: Loop, job: tuple[Chain, int, bool]) -> Chain:
    return loop.advance(*job)


def sampler_for(
    problem: Problem, method: str, seed: int, key: tuple[int, ...] = (), across: str | None = None
) -> Sampler:
    if not problem.uncertain:
        return Sampler(problem, seed, key)
    if method == "emb":
        return JointSampler(problem, seed, key)
    return ChainSampler(problem, seed, key, method == "compatible", across)


class WithinStudies(Sampler):
    """Imputes each study on its own."""

    def __init__(self, problem: Problem, method: str, seed: int) -> None:
        super().__init__(problem, seed, ())
        assert problem.studies is not None
        self.method, self.labels, self.rows = method, problem.studies.labels, problem.studies.rows()
        self.samplers: list[Sampler | None] = [None] * len(self.rows)

    def draw(self, count: int, workers: int | None) -> Cells:
        parts = [
            sampler or self.problem.subset(rows)
            for sampler, rows in zip(self.samplers, self.rows, strict=True)
        ]
        job = partial(_draw_study, self.method, self.seed, count, self.labels)
        results = parallel_map(job, list(enumerate(parts)), workers, "Imputing studies")
        cells = {}
        for name, variable in self.problem.uncertain.items():
            cells[name] = np.empty((count, len(variable.rows)))
            for rows, (sampler, drawn) in zip(self.rows, results, strict=True):
                unknown = variable.unknown[rows]
                own = drawn[name] if name in drawn else sampler.problem.values[name][unknown]
                cells[name][:, variable.rows.searchsorted(rows[unknown])] = own
        self.samplers = [sampler for sampler, _ in results]
        self.account = _merged(self.labels, [sampler.account for sampler, _ in results])
        self.drawn += count
        return cells


def _draw_study(
    method: str, seed: int, count: int, labels: tuple[str, ...], item: tuple[int, Problem | Sampler]
) -> tuple[Sampler, Cells]:
    study, part = item
    try:
        sampler = part if isinstance(part, Sampler) else sampler_for(part, method, seed, (study,))
        return sampler, sampler.draw(count, 1)
    except EpimendError as error:
        raise type(error)(
            f"In study {labels[study]!r}: {error} Or borrow from the other studies, with "
            "across='mlmi'."
        ) from None


def _merged(labels: tuple[str, ...], accounts: list[Account]) -> Account:
    merged = Account(cycles=max(account.cycles for account in accounts))
    models: dict[str, tuple[str, str, str]] = {}
    for label, account in zip(labels, accounts, strict=True):
        models = {model[0]: model for model in account.models} | models
        merged.notes += [f"Study {label}: {note}" for note in account.notes]
        for name in ("traces", "rhat", "acceptance"):
            own = getattr(account, name)
            getattr(merged, name).update({f"{key} in study {label}": own[key] for key in own})
    merged.models = list(models.values())
    return merged
