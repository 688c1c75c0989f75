"""One pilot chain, in which every model gains what its own misfit calls for.

Its random numbers are always the same, so the models depend on the data and not on the seed.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from epimend.facts.fact import Fact
from epimend.facts.fallbacks import OrderDefied
from epimend.imputation.conditionals import CONDITIONALS, FEWEST_FOR_MATCHING, Task
from epimend.imputation.loop import Chain, Loop
from epimend.imputation.variables import Continuous, Variable
from epimend.stats.flexible.extras import Margin, margin_of
from epimend.stats.flexible.form import EXACT_SD, Fit, Form
from epimend.stats.flexible.support import Matching, is_heaped
from epimend.stats.glm import Gaussian
from epimend.stats.predictive import Categorical, Mixture, Normal, Predictive, Sampled

EXACT = "exact relation"
LESSONS, MOST_REFITS = 3, 10
SLOWER_UNDER_ERROR = 3  # a shape that error has blurred comes out only slowly


class Pilot:
    """It changes the steps and witnesses of its ``loop``."""

    def __init__(self, loop: Loop, chain: Chain) -> None:
        self.loop, self.chain = loop, chain
        self.margins: dict[str, Margin] = {}
        self.facts: list[Fact] = []
        self._run(0)

    def learn(self) -> None:
        """Values drawn under a plain model hide part of what it lacks, and suggest what it does
        not. So a model that has gained something is learnt afresh, after running under it."""
        loop, lessons = self.loop, LESSONS if self.loop.iterates else 1
        cycles = self._warm_up() if loop.iterates else 0
        found = map(self._margin, loop.problem.variables.values())
        self.margins = {margin.name: margin for margin in found if margin}
        steps, witnesses = list(range(len(loop.steps))), list(range(len(loop.witnesses)))
        left = left_for_witnesses = lessons
        while steps or witnesses:
            steps, left = list(filter(self._learn_step, steps)), left - 1
            blurred = any(loop.steps[k].variable.latent for k in steps)
            # A model that is fitted to observed values alone has nothing more to learn.
            steps = [k for k in steps if left and loop.steps[k].looks_back]
            # Under error, a wrong shape of the true values would pass for a curve in the outcome.
            if not (blurred and steps):
                witnesses = list(filter(self._learn_witness, witnesses))
                left_for_witnesses -= 1
                witnesses = witnesses if left_for_witnesses else []
            if steps or witnesses:
                self._run(cycles * (SLOWER_UNDER_ERROR if blurred else 1))
        # The first witness is the analysis model, whose coefficients are traced.
        drawn = {step.variable.name for step in loop.steps if step.accepts}
        kept = [k for k, x in enumerate(loop.witnesses) if not k or drawn & x.variables]
        loop.witnesses = [loop.witnesses[k] for k in kept]
        self.chain.memories, self.chain.trace = [self.chain.memories[k] for k in kept], []
        loop.resting(self.chain)

    def _margin(self, variable: Variable) -> Margin | None:
        values = self.space.read(variable.name, slice(None))
        if variable.censoring is not None:  # nothing could tell a curve beyond the limit
            values = np.clip(values, np.nanmin(variable.recorded), np.nanmax(variable.recorded))
        return margin_of(variable.name, values, variable.is_scale)

    def _run(self, cycles: int) -> None:
        if cycles:
            self.loop.advance(self.chain, cycles, False)
        self.space = self.loop.workspace(self.chain.draws)
        self.columns = self.loop.columns_by_step(self.space)

    def _warm_up(self) -> int:
        """Forget the start, which takes longer the more rows there are to show a trace of it.

        Normal residuals would blame an extreme outcome on its covariates, and the draws would then
        bear that out. So their shape comes first, while there are no margins to make extras of.
        """
        cycles = max(round(np.log(self.loop.problem.n)) - 2, 3)
        blurred = any(step.variable.latent for step in self.loop.steps)
        for shaping in (not blurred, True):
            for k, model in enumerate(self.space.outcomes):
                if shaping and isinstance(model.likelihood, Gaussian):
                    self._learn_witness(k)
            for k in range(len(self.loop.steps)):
                self._match(k)
            self._run(cycles)
        return cycles

    def _learn_witness(self, k: int) -> bool:
        model, memory = self.space.outcomes[k], self.chain.memories[k]
        form: Form | None = model.witness.form.afresh(memory)
        for left in reversed(range(MOST_REFITS)):
            if form is not None:
                self.loop.witnesses[k] = model.witness = replace(model.witness, form=form)
                self.loop.redraw(model, self.space, memory, self.chain.rng)
                form = (
                    form.richer(model.fit(self.space.read), self.margins, memory) if left else None
                )
        return bool(model.witness.form.described(memory))

    def _learn_step(self, k: int) -> bool:
        steps, memory = self.loop.steps, self.chain.states[k].memory
        if (form := steps[k].form) is None:
            return False
        steps[k] = replace(steps[k], form=form.afresh(memory))
        for _ in range(MOST_REFITS):
            if not (changes := self._mending(k)):
                break
            steps[k] = replace(steps[k], **changes)
        self._match(k)
        return (form := steps[k].form) is not None and bool(form.described(memory))

    def _own_task(self, k: int) -> tuple[np.ndarray, Task]:
        """To predict the very rows that a step is fitted to."""
        step, memory = self.loop.steps[k], self.chain.states[k].memory
        rows = np.arange(step.problem.n)[step.fit_rows]
        return rows, step.task(self.space, self.columns[k], memory, rows)

    def _mending(self, k: int) -> dict[str, Any]:
        """What to change in a step, judging by how it fits its own rows."""
        step, variable = self.loop.steps[k], self.loop.steps[k].variable
        if step.form is None:
            return {}
        rows, task = self._own_task(k)
        predictive = step.predict(task, self.chain.rng)
        misfit: Any
        if _is_exact(predictive):
            return {"model_name": EXACT, "form": None, "matching": None}
        if isinstance(predictive, Categorical):
            misfit = predictive.misfit(task.y)
        elif not isinstance(predictive, Sampled):
            misfit = task.y, predictive.around
        elif (misfit := predictive.misfit and predictive.misfit()) is None:
            return {}
        noise = None if variable.censoring else variable.noise
        readings = (variable.recorded[rows], noise.variance()[rows]) if noise else None
        marginal = task.memory.pop("evidence of misfit", lambda: None)()
        groups = task.groups.fitted.codes if task.groups else None
        fit = Fit(self.space.read, rows, task.X, task.weights, misfit, readings, marginal, groups)
        guessed = step.model_name == "ordinal" and variable.name not in step.problem.options.ordinal
        if guessed and step.form.defies_order(fit, self.margins):
            task.memory.clear()
            self.facts.append(OrderDefied(variable.name))
            unordered = step.modelled("multinomial", CONDITIONALS["multinomial"])
            return {"model_name": unordered.model_name, "model": unordered.model}
        form = step.form.richer(fit, self.margins, task.memory)
        return {"form": form} if form else {}

    def _match(self, k: int) -> None:
        """Draw only observed values, if they are heaped or no analysis says what matters."""
        step, rng = self.loop.steps[k], self.chain.rng
        variable, general = step.variable, step.problem.model is None
        observed = variable.recorded[variable.informed]
        numbers = step.model_name in ("flexible", "multilevel linear")
        if not (numbers and isinstance(variable, Continuous)) or variable.latent:
            return
        if len(observed) < FEWEST_FOR_MATCHING or not (general or is_heaped(observed)):
            return
        _, task = self._own_task(k)
        models = [step.predict(task, rng) for _ in range(4)]
        if not _is_exact(models[0]):
            draws = np.array(
                [x.sample(rng) for x in models for _ in range(1 + 2000 // len(task.y))]
            )
            closed = general | np.isfinite(variable.bounds)
            matching = Matching.between(draws, task.y, observed, closed)
            self.loop.steps[k] = replace(step, matching=matching)


def _is_exact(predictive: Predictive) -> bool:
    return isinstance(predictive, Normal | Mixture) and bool(
        np.max(predictive.around.sd) < EXACT_SD
    )
