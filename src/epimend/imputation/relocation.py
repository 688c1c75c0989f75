"""Moves a group's gaps in a number together with that number's random effects.

Each is otherwise drawn given the other, so neither can go far where few of the group's values are
known. The effects are proposed given the known values alone, and the outcome judges the rest.
"""

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.imputation.mixed_outcome import GroupVerdict, MixedOutcomeModel
from epimend.imputation.steps import Step, StepState
from epimend.imputation.variables import Continuous
from epimend.imputation.workspace import Verdict, Workspace
from epimend.stats.mixed_gibbs import Absorption, MixedChain
from epimend.stats.predictive import nearest

PERSISTENCES = 0.0, 0.8  # of successive steps; the short one serves where the outcome says much


def relocated(
    step: Step, space: Workspace, state: StepState, rng: np.random.Generator
) -> FloatArray:
    """Just after the step; gives its working values in the unknown rows."""
    variable, repeats, model = step.variable, step.problem.repeats, space.outcomes[0]
    chain: MixedChain = state.memory.pop("chain")
    assert isinstance(variable, Continuous) and repeats is not None
    working, effects = space.working[variable.name], chain.state
    gaps = variable.unknown & ~variable.informed
    has_slope = repeats.slopes is not None and variable.name in repeats.slopes.variables
    # Rows that share a value, or are bound by a condition or relation, cannot simply be shifted.
    if has_slope or not isinstance(step.fit_rows, slice) or step.is_bound or not gaps.any():
        return working[step.rows].copy()
    rows = np.flatnonzero(np.bincount(repeats.codes, gaps)[repeats.codes] > 0)
    layout, gaps = chain.layout.take(rows), gaps[rows]
    known = Absorption(layout, effects.loadings, chain.at(chain.eta).curvature[rows] * ~gaps)
    residuals = working[rows] - effects.shared(chain.X, chain.layout)[rows]
    judge = GroupVerdict if isinstance(model, MixedOutcomeModel) else Verdict
    for persistence in PERSISTENCES:
        verdict = judge(space, variable, rows)
        mean, noise = known.drawn(residuals, rng)
        standard = (
            mean + persistence * (effects.standard - mean) + (1 - persistence**2) ** 0.5 * noise
        )
        proposed = verdict.current + gaps * known.layout.spread(standard - effects.standard)
        possible = ~gaps | ((proposed > variable.bounds[0]) & (proposed < variable.bounds[1]))
        if step.matching is not None:
            proposed = nearest(step.matching.values, proposed)
        proposed = np.where(possible & gaps, proposed, verdict.current)
        gain = np.where(possible, verdict.on(proposed) - verdict.now(), -np.inf)
        gain = np.bincount(layout.codes, gain, layout.count) + rng.standard_exponential(
            layout.count
        )
        moved = (gain > 0) & (layout.sizes > 0)
        effects.standard = np.where(moved[:, None], standard, effects.standard)
        draws = verdict.settle(np.where(moved[layout.codes], proposed, verdict.current), rng)
        space.assign(variable.name, rows[gaps], draws[gaps])
    return working[step.rows].copy()
