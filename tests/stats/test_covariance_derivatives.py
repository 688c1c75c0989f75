"""Analytic gradients and Hessians against central differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from epimend.stats.covariance_search import Blocks, Chart, chart_derivatives
from epimend.stats.mixed_design import MixedDesign, Tiles
from epimend.stats.mixed_laplace import FAMILIES, LaplaceModel
from epimend.stats.normal_likelihood import NormalModel

CASES = {
    "full": ([[0, 1, 2]], [[0.5, 0.1, 0.2], [0.1, 0.3, 0], [0.2, 0, 0.4]]),
    "blocks": ([[0, 2], [1]], [[0.5, 0, 0.2], [0, 0.3, 0], [0.2, 0, 0.4]]),
    "singular": ([[0, 1, 2]], np.outer([0.5, -0.3, 0.2], [0.5, -0.3, 0.2])),
}


def assert_matches_differences(point, blocks):
    chart = Chart.of(point.between, point.information(), blocks)
    gradient, hessian = chart_derivatives(point.slopes(chart.axes, blocks), chart, blocks)
    p, h = len(gradient) - len(blocks.i), 1e-3

    def f(step):
        return point.moved(step[:p], chart.moved(step[p:], blocks)).loglik

    steps = h * np.eye(len(gradient))
    first = [(f(a) - f(-a)) / (2 * h) for a in steps]
    second = [[f(a + b) - f(a - b) - f(b - a) + f(-a - b) for a in steps] for b in steps]
    # Differences err by h² times higher derivatives, which are below a hundred here.
    assert_allclose(gradient, first, atol=1e-4)
    assert_allclose(hessian, np.array(second) / (4 * h * h), atol=1e-3)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("estimates_scale", [False, True])
def test_normal_likelihood(case, reml, estimates_scale):
    rng = np.random.default_rng(0)
    members, between = CASES[case]
    half, rest = rng.normal(size=(6, 3, 5)), rng.normal(size=(9, 5))
    loadings, columns = rng.normal(size=(6, 3, 3)), rng.normal(size=(6, 3, 5))
    model = NormalModel(half @ half.mT, loadings, columns, rest.T @ rest, 27, reml, estimates_scale)
    assert_matches_differences(model.at(np.array(between)), Blocks.of(3, members))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("family", FAMILIES)
def test_laplace_likelihood(case, family):
    rng = np.random.default_rng(0)
    members, between = CASES[case]
    groups = rng.permutation(np.repeat(np.arange(4), [2, 20, 40, 9]))
    X = np.column_stack([np.ones(71), rng.normal(size=(71, 3))])
    design = MixedDesign.of(X, X[:, :3], Tiles.of(groups), members, np.eye(4), list("abcd"))
    y, offset = design.tiles.lay(np.array([rng.random(71) < 0.3, rng.random(71)]))
    model = LaplaceModel(FAMILIES[family], design, y, offset)
    point = model.at(np.full(4, -0.1), np.array(between), np.zeros((4, 3)))
    assert_matches_differences(point, design.blocks)
