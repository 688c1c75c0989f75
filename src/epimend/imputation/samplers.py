"""Sources of imputations. Each can be asked for more, and goes on where it left off."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, EpimendError, listing
from epimend.core.parallel import parallel_map, single_threaded, stream
from epimend.facts.competing import WeighedByCauses
from epimend.facts.fallbacks import MixedSlowly, Regularised, RidgeRaised
from epimend.facts.imputation import Gained, OutcomeMixed
from epimend.imputation.account import Account, ColumnModel
from epimend.imputation.choice import few_studies
from epimend.imputation.emb import Draws, EmBootstrap
from epimend.imputation.learning import EXACT, Pilot
from epimend.imputation.loop import Chain, Loop
from epimend.imputation.predictors import label_of
from epimend.imputation.problem import Problem
from epimend.imputation.sharing import Sharing
from epimend.imputation.witnesses import stand_ins
from epimend.stats.mixing import lingers, mixing, near_determinants

CHAINS = 4
CYCLE_SCHEDULE = (15, 21, 30, 42, 60, 90, 135, 200, 300, 450)
RHAT_WANTED, RHAT_TOLERATED = 1.2, 1.5

Cells = dict[str, FloatArray]  # by variable: (imputations, unknown rows), as the table encodes them
Store = Callable[[Draws], None]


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
            self.account.models.append(ColumnModel(name, "joint normal", tuple(others)))
        self.account.facts += self.model.facts
        self.largest_ridge = self.model.ridge

    def _draw(self, count: int, workers: int | None, store: Store) -> None:
        streams = self._streams(self.drawn, count)

        def keep(drawn: tuple[Draws, float]) -> None:
            store(drawn[0])
            if drawn[1] > self.largest_ridge:
                self.largest_ridge, self.account.fallbacks = drawn[1], {RidgeRaised(drawn[1])}

        parallel_map(self.model.draw, streams, workers, "Imputing", keep, self.problem.size)


class ChainSampler(Sampler):
    """A pilot chain learns the models. A few chains then leave from where it ended, run until
    they mix, and give their states in turn, well spaced.

    With a fixed number of cycles, every imputation has a chain and a start of its own instead.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        key: tuple[int, ...],
        compatible: bool,
        studies: Sharing,
    ) -> None:
        super().__init__(problem, seed, key)
        self.loop = Loop(problem, compatible, studies)
        self.chains: list[Chain] = []
        self.spacing = 0

    def _learn(self) -> None:
        loop = self.loop
        self.pilot = loop.start(self._joint() if loop.iterates else None, stream(0))
        with np.errstate(all="ignore"):
            (lessons := Pilot(loop, self.pilot)).learn()
        self.account.facts += lessons.facts
        if not loop.iterates:
            loop.prepare_once(self.pilot)
        self._describe()

    def _joint(self) -> EmBootstrap:
        problem = self.problem
        with single_threaded():
            return EmBootstrap(problem if few_studies(problem) else replace(problem, studies=None))

    def _describe(self) -> None:
        account, loop = self.account, self.loop
        for step, state in zip(loop.steps, self.pilot.states, strict=True):
            account.models.append(ColumnModel.of(step, state.memory))
            if np.count_nonzero(step.variable.informed) < 2 * (len(step.predictors) + 1):
                account.facts.append(Regularised(step.variable.name))
        if loop.witnesses:
            mixed = (
                [OutcomeMixed(self.problem.repeats.names)]
                if loop.mixed and self.problem.repeats
                else []
            )
            account.weighing += [*mixed, *stand_ins(self.problem)]
            if causes := tuple(x.cause for x in loop.witnesses if x.cause):
                account.weighing.append(WeighedByCauses(causes))
        for witness, memory in zip(loop.witnesses, self.pilot.memories, strict=True):
            if gains := witness.form.described(memory):
                account.facts.append(Gained(witness.name, tuple(gains)))

    def _draw(self, count: int, workers: int | None, store: Store) -> None:
        loop, cycles = self.loop, self.problem.options.cycles
        if not self.drawn:
            with single_threaded():
                self._learn()
        if cycles is None and loop.iterates and not self.chains:
            self._mix(workers)
        if cycles is not None or not loop.iterates or self._frozen:
            cycles = cycles or self.account.cycles
            chains = self._advanced(self._started(count, workers), cycles or 1, True, workers)
            if not self.account.cycles:
                self._record(chains)
            self.account.fallbacks.update(*(chain.fallbacks for chain in chains))
            while chains:
                store(chains.pop(0).imputation)
            return
        turns = range(self.drawn, self.drawn + count)
        jobs = [
            (chain, [k >= CHAINS or loop.estimates_errors for k in turns if k % CHAINS == own])
            for own, chain in enumerate(self.chains)
        ]
        job = partial(_imputations, loop, self.spacing)
        results = parallel_map(job, jobs, workers, "Imputing", arrays=loop.arrays)
        self.chains = [chain for chain, _ in results]
        self.account.fallbacks.update(*(chain.fallbacks for chain in self.chains))
        for k in turns:
            store(results[k % CHAINS][1].pop(0))

    @property
    def _frozen(self) -> bool:
        """Columns that determine each other stay where they start, so no start can serve twice."""
        return any(step.model_name == EXACT for step in self.loop.steps)

    def _forked(self, rng: np.random.Generator) -> Chain:
        return deepcopy(replace(self.pilot, rng=rng, fallbacks=set()))

    def _started(self, count: int, workers: int | None) -> list[Chain]:
        streams = self._streams(self.drawn, count)
        if not self.loop.iterates:
            return [Chain(rng) for rng in streams]
        start, size = partial(self.loop.start, self._joint()), self.problem.size
        starts = parallel_map(start, streams, workers, "Starting chains", arrays=size)
        return [replace(self._forked(start.rng), draws=start.draws) for start in starts]

    def _advanced(
        self, chains: list[Chain], cycles: int, redraw_errors: bool, workers: int | None
    ) -> list[Chain]:
        job = partial(self.loop.advance, cycles=cycles, redraw_errors=redraw_errors)
        return parallel_map(job, chains, workers, "Running chains", arrays=self.loop.arrays)

    def _mix(self, workers: int | None) -> None:
        """Error parameters stay at their estimates meanwhile, so the chains share one target."""
        forks = map(self._forked, self._streams(0, CHAINS))
        chains = self._started(CHAINS, workers) if self._frozen else list(forks)
        for cycles in CYCLE_SCHEDULE:
            earlier = [dict(chain.draws) for chain in chains]
            chains = self._advanced(chains, cycles - len(chains[0].trace), False, workers)
            state = mixing(np.array([chain.trace for chain in chains]), self.loop.negligible)
            for k, name in enumerate(() if self._frozen else earlier[0]):
                both = ([x[name] for x in each] for each in (earlier, (x.draws for x in chains)))
                state.drifting[k] |= lingers(*(np.array(each, float) for each in both))
            if not (state.drifting.any() or (state.rhat > RHAT_WANTED).any()):
                break
        else:
            worst = int(np.nanargmax(state.rhat + 100 * state.drifting))
            verdict = f"the {self.loop.traced[worst]} (R-hat {state.rhat[worst]:.2f})"
            if state.drifting.any() or state.rhat[worst] > RHAT_TOLERATED:
                raise ConvergenceError(
                    f"After {cycles} cycles the chains still disagree on {verdict}. "
                    f"{self._why_unmixed(chains[0], state.rhat + 100 * state.drifting)} set "
                    "cycles= higher and judge the traces yourself."
                )
            self.account.facts.append(MixedSlowly(self.loop.traced[worst], state.rhat[worst]))
        self._record(chains)
        # A newly drawn error variance must be reached, not just the last state forgotten.
        self.chains, self.spacing = chains, state.memory * (2 if self.loop.estimates_errors else 1)

    def _why_unmixed(self, chain: Chain, badness: FloatArray) -> str:
        loop = self.loop
        name = loop.steps[np.nan_to_num(badness[: len(loop.steps)]).argmax()].variable.name
        values, variables = loop.workspace(chain.draws).values, self.problem.variables
        columns = {x: each.basis(values) for x, each in variables.items()}
        if not (others := near_determinants(columns.pop(name), columns)):
            return "The data say little about it: simplify the model, or"
        return (
            f"The columns {listing([name, *others], 12)} move together. If one is worked out from "
            "the others, say how in derived= (--derived). Otherwise leave one out, or"
        )

    def _record(self, chains: list[Chain]) -> None:
        account, names = self.account, self.loop.traced
        traces = np.array([chain.trace for chain in chains])
        account.cycles = traces.shape[1]
        account.rhat = dict(
            zip(names, map(float, mixing(traces, self.loop.negligible).rhat), strict=True)
        )
        traces = np.moveaxis(self.loop.in_user_units(traces), 2, 0)
        account.traces = dict(zip(names, traces, strict=True))
        for k, step in enumerate(self.loop.steps):
            if visits := sum(chain.states[k].visits for chain in chains):
                accepted = sum(chain.states[k].acceptance for chain in chains)
                account.acceptance[step.variable.name] = accepted / visits
                account.by_metropolis.add(step.variable.name)


def _imputations(
    loop: Loop, spacing: int, job: tuple[Chain, list[bool]]
) -> tuple[Chain, list[Draws]]:
    """One for each flag, which says whether the chain must move on first."""
    (chain, moves), found = job, []
    for move in moves:
        found.append((loop.advance(chain, spacing, True) if move else chain).imputation)
    return chain, found


def sampler_for(
    problem: Problem, method: str, seed: int, studies: Sharing, key: tuple[int, ...] = ()
) -> Sampler:
    if not problem.uncertain:
        return Sampler(problem, seed, key)
    if method == "emb":
        return JointSampler(problem, seed, key)
    return ChainSampler(problem, seed, key, method == "compatible", studies)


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
        self.account = Account.merged(self.labels, [sampler.account for sampler, _ in results])
        self.drawn += count
        return cells


def _draw_study(
    method: str, seed: int, count: int, labels: tuple[str, ...], item: tuple[int, Problem | Sampler]
) -> tuple[Sampler, Cells]:
    study, part = item
    try:
        if not isinstance(part, Sampler):
            part = sampler_for(part, method, seed, Sharing(), (study,))
        return part, part.draw(count, 1)
    except EpimendError as error:
        raise type(error)(
            f"In study {labels[study]!r}: {error} Or borrow from the other studies, with "
            "across='mlmi'."
        ) from None
