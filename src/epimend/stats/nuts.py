"""Chains of nutpie's No-U-Turn sampler over a compiled density, and their diagnostics."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import ConvergenceError

with warnings.catch_warnings():
    # ArviZ 0.23, where it is installed already, announces its next release on import.
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    import arviz
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

WHOLE_DRAWS = 100


@dataclass(frozen=True)
class Target:
    log_density: Callable[[FloatArray], tuple[float, FloatArray]]  # with its gradient
    parameters: Callable[[FloatArray], FloatArray]  # at a position
    reported: int  # how many leading parameters to keep from every draw


@dataclass(frozen=True)
class Run:
    warmup: int
    draws: int
    acceptance: float = 0.8
    depth: int = 10  # a trajectory has at most 2**depth points
    stop_at_turns: bool = True


@dataclass(frozen=True)
class Chain:
    draws: FloatArray  # (draws, reported)
    diverged: BoolArray  # (draws,)
    whole: FloatArray  # (about WHOLE_DRAWS, parameters), ending with the last draw
    gradients: int  # after warm-up


@dataclass(frozen=True)
class Diagnostics:
    """Vehtari et al. (2021), by parameter."""

    rhat: FloatArray
    ess_bulk: FloatArray
    ess_tail: FloatArray
    mc_error: FloatArray  # of the mean

    @property
    def ess(self) -> FloatArray:
        return np.minimum(self.ess_bulk, self.ess_tail)


def sample_chains(
    target: Target, starts: Sequence[FloatArray], seeds: Sequence[int], run: Run, threads: int
) -> Iterator[Chain]:
    """One chain from each start, ``threads`` at a time; a chain depends only on its seed."""
    running: deque[tuple[Any, list[FloatArray]]] = deque()
    try:
        for start, seed in zip(starts, seeds, strict=True):
            if len(running) == threads:
                yield _finish(*running[0])
                running.popleft()
            running.append(_launch(target, start, seed, run))
        while running:
            yield _finish(*running[0])
            running.popleft()
    finally:
        for sampler, _ in running:
            sampler.cancel()


def _launch(target: Target, start: FloatArray, seed: int, run: Run) -> tuple[Any, list[FloatArray]]:
    whole: list[FloatArray] = []
    stride = max(run.draws // WHOLE_DRAWS, 1)
    left = run.warmup + run.draws

    def record(position: FloatArray) -> dict[str, FloatArray]:
        nonlocal left
        left -= 1
        parameters = target.parameters(position)
        if left < run.draws and left % stride == 0:
            whole.append(parameters)
        return {"reported": parameters[: target.reported].copy()}

    model = from_pyfunc(
        len(start),
        lambda: target.log_density,
        lambda *_: record,
        [np.dtype(float)],
        [(target.reported,)],
        ["reported"],
        make_initial_point_fn=lambda _: start.copy(),
    )
    # A blocking call would swallow Ctrl-C and return the draws made so far.
    sampler = nutpie.sample(
        model,
        draws=run.draws,
        tune=run.warmup,
        chains=1,
        cores=1,
        seed=seed,
        target_accept=run.acceptance,
        maxdepth=run.depth,
        check_turning=run.stop_at_turns,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    return sampler, whole


def _finish(sampler: Any, whole: list[FloatArray]) -> Chain:
    try:
        (draws,), (stats,) = sampler.wait().get_arrow_trace()
    except RuntimeError as error:
        raise ConvergenceError(
            f"The sampler stopped: {str(error).splitlines()[0]}. Simplify the model or "
            "use narrower priors."
        ) from error

    def column(name: str) -> Any:
        return np.array(stats.column(name).to_pylist())

    kept = ~column("tuning")
    reported = np.array(draws.column("reported").to_pylist())[kept]
    return Chain(
        reported, column("diverging")[kept], np.array(whole), int(column("n_steps")[kept].sum())
    )


def diagnose(draws: FloatArray) -> Diagnostics:
    """Rank-normalised split R-hat and effective sizes of (chains, draws, parameters)."""
    spread = draws.std(axis=(0, 1))

    def each(measure: Callable[..., Any], **options: Any) -> FloatArray:
        with np.errstate(all="ignore"):
            # ArviZ takes a parameter in very small units for a constant.
            parameters = np.moveaxis(draws / spread, 2, 0)
            return np.array([float(measure(one, **options)) for one in parameters])

    return Diagnostics(
        rhat=each(arviz.rhat),
        ess_bulk=each(arviz.ess, method="bulk"),
        ess_tail=each(arviz.ess, method="tail", prob=(0.05, 0.95)),
        mc_error=spread / np.sqrt(each(arviz.ess, method="mean")),
    )


def as_inference_data(groups: dict[str, dict[str, Any]], **labels: Any) -> Any:
    """An InferenceData under ArviZ 0.x, a DataTree from 1.0 on."""
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, **labels)
    return from_dict(groups, **labels)
