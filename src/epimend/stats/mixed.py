"""Linear, logistic and Poisson mixed models with one grouping factor."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import ConvergenceError, DataError, OptionError, listing
from epimend.stats.covariance_search import Chart
from epimend.stats.glm import Binomial, Gaussian, Glm, Poisson
from epimend.stats.likelihood import Outcome
from epimend.stats.mixed_design import TOLERANCE, MixedDesign, Solution, Tiles, normal_modes
from epimend.stats.mixed_laplace import (
    FAMILIES,
    LaplaceModel,
    find_modes,
    fit_laplace,
    laplace_roughness,
    modes_not_found,
)
from epimend.stats.mixed_linear import fit_linear
from epimend.stats.mixed_precision import Precision
from epimend.stats.mixed_quadrature import RULES, fit_quadrature
from epimend.stats.regression import regress

STARTING_VARIANCE = 0.1
LAPLACE_SUFFICES = 0.02  # up to this roughness


class SeparationError(DataError):
    """Some fixed effects have no finite estimate; ``columns`` marks them."""

    columns: BoolArray


@dataclass(frozen=True)
class RandomEffects:
    """A group without rows has mode zero and the between covariance."""

    modes: FloatArray  # (K, q)
    covariances: FloatArray  # (K, q, q) given the data and all parameters


@dataclass(frozen=True, kw_only=True)
class MixedEstimates:
    coef: FloatArray  # (p,)
    cov: FloatArray  # (p, p)
    df: FloatArray  # (p,) infinite where the normal distribution serves
    between: FloatArray  # (q, q)
    residual_variance: float  # one unless the model is linear
    loglik: float  # restricted under REML
    singular: bool  # a variance is zero, or random effects are perfectly correlated
    estimable: BoolArray  # (q,) false where fixed effects absorb an effect; its variance is then 0
    precision: Precision | None = None  # of the variances, and then of any residual variance
    nodes: int = 1  # of quadrature along each axis; one is Laplace's approximation
    roughness: float = 0.0  # see ``mixed_design.roughness``; infinite if no two rules agreed


@dataclass(frozen=True, kw_only=True)
class MixedFit(MixedEstimates):
    modes: FloatArray  # (K, q)
    conditional_covariances: FloatArray  # (K, q, q)


def fit_mixed(
    X: FloatArray,
    Z: FloatArray,
    y: FloatArray,
    groups: IntArray,
    family: type[Glm] = Gaussian,
    *,
    blocks: Sequence[Sequence[int]] | None = None,
    reml: bool = True,
    offset: FloatArray | None = None,
    start: MixedFit | None = None,
    n_groups: int | None = None,
    penalty: FloatArray | None = None,
    terms: Sequence[str] | None = None,
    inference: bool = False,
    quadrature: bool = False,
) -> MixedFit:
    """Fit g(E y) = X β + Z b + offset, with b ~ N(0, between) in each group.

    Degrees of freedom are Satterthwaite's under REML. Otherwise a coefficient that is learnt
    only by comparing K groups, along with c - 1 others, has at most K - c - 1.

    Parameters
    ----------
    X, Z : (n, p) and (n, q) arrays, in any units
    groups : (n,) array
        Codes below ``n_groups``, in any order; some may have no rows.
    family : Gaussian, Binomial or Poisson
        The last two start with the Laplace approximation, and ignore ``reml``.
    blocks : lists of Z's columns
        Effects are correlated within a block and independent between; by default one block.
    start : MixedFit, optional
        A fit of the same columns to similar data.
    penalty : (p, p) array, optional
        The precision of a normal prior at zero for β, over the residual variance if linear.
        It keeps separated and dependent columns estimable.
    terms : names of X's columns, for errors
    inference : whether to work out ``precision`` and ``roughness``
    quadrature : with ``inference``, whether to go on by quadrature where Laplace's is rough
        A ``start`` that was fitted by quadrature hands on its rule.
    """
    p, q = X.shape[1], Z.shape[1]
    require_valid(X, Z, y, family, offset)
    blocks = [range(q)] if blocks is None else blocks
    if sorted(k for block in blocks for k in block) != list(range(q)):
        raise OptionError(f"blocks must name each of the {q} random effects exactly once.")
    if len(groups) == 0 or groups.min() == groups.max():
        raise DataError(
            "Random effects need at least two groups. Fit the model without them to a single study."
        )
    terms = [f"column {k + 1}" for k in range(p)] if terms is None else terms
    prior = np.zeros((p, p)) if penalty is None else penalty
    design = MixedDesign.of(X, Z, Tiles.of(groups), blocks, prior, terms)

    if family is Gaussian:
        response = design.tiles.lay(y if offset is None else y - offset)
        ratio = None if start is None else between_in(design, start) / start.residual_variance
        solution = fit_linear(design, response, reml, ratio)
    else:
        laid_offset = 0.0 if offset is None else design.tiles.lay(offset)
        model = LaplaceModel(FAMILIES[family], design, design.tiles.lay(y), laid_offset)
        warm = None if start is None else _from_earlier_fit(model, start)
        outcome = model.family.glm(y, offset=offset)
        solution = warm or _from_cold(model, pooled_start(outcome, X, design, prior, terms))
        if inference and solution.nodes == 1:
            solution = replace(solution, roughness=laplace_roughness(model, solution))
            needed = solution.roughness > LAPLACE_SUFFICES or (
                start is not None and start.nodes > 1
            )
            if quadrature and needed and design.estimable.sum() in RULES:
                solution = fit_quadrature(model, solution.coef, solution.between)
    return in_callers_units(solution, design, inference, n_groups)


def in_callers_units(
    solution: Solution, design: MixedDesign, inference: bool, n_groups: int | None = None
) -> MixedFit:
    to_coef, to_effects = design.to_coef, design.to_effects
    between = _transformed(solution.between, to_effects)
    effects = _for_all_groups(
        solution.modes, solution.conditional, to_effects, between, design.tiles, n_groups
    )
    return MixedFit(
        coef=to_coef @ solution.coef,
        cov=_transformed(solution.cov, to_coef),
        df=solution.df,
        between=between,
        residual_variance=solution.residual_variance,
        modes=effects.modes,
        conditional_covariances=effects.covariances,
        loglik=solution.loglik,
        singular=solution.singular,
        estimable=design.estimable,
        precision=_precision(solution, between, design) if inference else None,
        nodes=solution.nodes,
        roughness=solution.roughness,
    )


def _precision(solution: Solution, between: FloatArray, design: MixedDesign) -> Precision:
    to_effects = design.to_effects
    marginal = _transformed(solution.marginal, _inverse(to_effects).T)
    own = Precision.of(
        between, _transformed(solution.moves, to_effects), marginal, design.estimable
    )
    if solution.residual_moves is None:
        return own
    return Precision.joined([own, Precision.of_residual(solution.residual_moves)])


def random_effects(
    X: FloatArray,
    Z: FloatArray,
    y: FloatArray,
    groups: IntArray,
    family: type[Glm],
    coef: FloatArray,
    between: FloatArray,
    residual_variance: float = 1.0,
    *,
    offset: FloatArray | None = None,
    n_groups: int | None = None,
) -> RandomEffects:
    """Each group's conditional mode and covariance at given parameters, which may be singular."""
    require_valid(X, Z, y, family, offset)
    if len(groups) == 0:
        k = n_groups or 0
        return RandomEffects(np.zeros((k, len(between))), np.tile(between, (k, 1, 1)))
    # With b = root @ u the prior on u is standard normal, whatever the units or the rank.
    sd = np.sqrt(between.diagonal())
    unit = np.where(sd > 0, sd, 1.0)
    values, vectors = np.linalg.eigh(between / np.outer(unit, unit))
    root, identity = sd[:, None] * vectors * np.sqrt(np.maximum(values, 0)), np.eye(len(sd))
    tiles = Tiles.of(groups)
    z, fixed = tiles.lay(root.T @ Z.T), X @ coef + (0.0 if offset is None else offset)
    if family is Gaussian:
        weighted = z / residual_variance
        ze = tiles.cross(weighted, tiles.lay(y - fixed)[None])[:, :, 0]
        modes, conditional = normal_modes(tiles.cross(weighted, z), ze, identity)
    else:
        zero = np.zeros((len(tiles.codes), len(sd)))
        found = find_modes(
            FAMILIES[family], tiles, z, tiles.lay(y), tiles.lay(fixed), identity, zero
        )
        if found is None:
            raise modes_not_found()
        modes, conditional = found.b, found.C
    return _for_all_groups(modes, conditional, root, between, tiles, n_groups)


def require_valid(
    X: FloatArray, Z: FloatArray, y: FloatArray, family: type[Glm], offset: FloatArray | None
) -> None:
    if not all(np.isfinite(values).all() for values in (X, Z, y, offset) if values is not None):
        raise DataError("A mixed model needs finite values. Impute or remove the others first.")
    if family is Binomial and not ((y == 0) | (y == 1)).all():
        raise DataError("A logistic mixed model needs an outcome coded 0 and 1.")
    if family is Poisson and (y < 0).any():
        raise DataError("A Poisson mixed model needs counts of zero or more.")


def _transformed(covariance: FloatArray, by: FloatArray) -> FloatArray:
    product = by @ covariance @ by.T
    return (product + product.mT) / 2


def _inverse(upper: FloatArray) -> FloatArray:
    return lapack.dtrtri(upper)[0]


def _for_all_groups(
    modes: FloatArray,
    conditional: FloatArray,
    to_effects: FloatArray,
    between: FloatArray,
    tiles: Tiles,
    n_groups: int | None,
) -> RandomEffects:
    k = int(tiles.codes[-1]) + 1 if n_groups is None else n_groups
    effects = RandomEffects(np.zeros((k, len(between))), np.tile(between, (k, 1, 1)))
    effects.modes[tiles.codes] = modes @ to_effects.T
    effects.covariances[tiles.codes] = _transformed(conditional, to_effects)
    return effects


def between_in(design: MixedDesign, start: MixedFit) -> FloatArray:
    """An earlier covariance in this design's coordinates, and within its blocks."""
    between = _transformed(start.between, _inverse(design.to_effects))
    return Chart.of(between, np.eye(len(between)), design.blocks).covariance()


def _from_earlier_fit(model: LaplaceModel, start: MixedFit) -> Solution | None:
    """None where the earlier fit misleads, or separation is suspected."""
    design, codes = model.design, model.design.tiles.codes
    modes = start.modes[np.minimum(codes, len(start.modes) - 1)]
    b = modes @ _inverse(design.to_effects).T
    coef = _inverse(design.to_coef) @ start.coef
    with suppress(ConvergenceError):
        if start.nodes > 1:
            solution = fit_quadrature(model, coef, between_in(design, start), start.nodes)
        else:
            solution = fit_laplace(model, coef, between_in(design, start), b)
        # Under separation the search stops once the separated rows hold about as much
        # information as the tolerance; where it finds no curvature, it reports no variance.
        variances = np.linalg.eigvalsh(solution.cov)
        if 1e-13 * variances[-1] < variances[0] and variances[-1] * design.n * TOLERANCE < 0.1:
            return solution
    return None


def _from_cold(model: LaplaceModel, coef: FloatArray) -> Solution:
    identity = np.eye(len(model.design.Z))
    between = Chart.of(STARTING_VARIANCE * identity, identity, model.design.blocks).covariance()
    b = np.zeros((len(model.design.tiles.codes), len(identity)))
    return fit_laplace(model, coef, between, b)


def pooled_start(
    outcome: Outcome,
    X: FloatArray,
    design: MixedDesign,
    penalty: FloatArray,
    terms: Sequence[str],
) -> FloatArray:
    """Starting coefficients that ignore the groups. What diverges here diverges with them too."""
    pooled = regress(outcome, X @ design.to_coef, penalty=design.penalty)
    if not pooled.diverged.any():
        return pooled.coef
    size = np.sqrt((X**2).mean(axis=0) + penalty.diagonal() / len(X))
    columns = regress(outcome, X / size, penalty=penalty / np.outer(size, size)).diverged
    error = SeparationError(
        f"{listing(compress(terms, columns))} predicts the outcome perfectly in "
        "some rows, so it has no finite estimate. Merge sparse categories, leave the term out, "
        "or use a penalised fit."
    )
    error.columns = columns
    raise error
