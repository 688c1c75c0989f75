"""What a declared error implies for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.core.errors import DataError, OptionError
from epimend.imputation.errors import Accuracy
from epimend.stats.glm import Gaussian
from epimend.stats.posterior import draw_parameters


@dataclass(frozen=True)
class Calibration:
    """A reading that is linear in the true value and some covariates, with a normal error.

    That line follows from two regressions in the rows like the validated ones: of the reading on
    the covariates, and of the truth on both. Rows may then be validated by their readings.
    """

    true: FloatArray  # (r,) NaN where not validated
    read: FloatArray  # (r,)
    X: FloatArray  # (r, k) ones, and the covariates
    readings: FloatArray  # (n,) those to correct
    X_own: FloatArray  # (n, k)

    @classmethod
    def of(
        cls,
        true: FloatArray,
        read: FloatArray,
        X: FloatArray,
        readings: FloatArray,
        own: FloatArray,
    ) -> "Calibration":
        """From (k, rows) covariates."""
        X, own = (np.vstack([np.ones(x.shape[1]), x]).T for x in (X, own))
        return cls(true, read, X, readings, own)

    def draw(self, rng: np.random.Generator | None) -> tuple[FloatArray, float]:
        """The readings freed of bias, and their error variance: estimates, or a posterior draw."""

        def regression(y: FloatArray, X: FloatArray) -> tuple[FloatArray, float]:
            model, prior = Gaussian(y), 1e-6 * np.eye(X.shape[1])
            if rng is not None:
                draw = draw_parameters(model, X, prior, rng)
                return draw.coef, draw.variance
            best = model.maximise(X, None, prior)
            return best.coef, -2 * best.loglik / (len(y) - X.shape[1])

        seen = ~np.isnan(self.true)
        usual, spread = regression(self.read, self.X)
        coef, left = regression(self.true[seen], np.column_stack([self.X, self.read])[seen])
        explained = coef[-1] ** 2 * spread
        slope = coef[-1] * spread / (explained + left)
        bias = self.X_own @ (usual - slope * (coef[:-1] + coef[-1] * usual))
        return (self.readings - bias) / slope, max(left * (1 + left / explained), 1e-12)

    def subset(self, rows: Rows) -> "Calibration":
        return replace(self, readings=self.readings[rows], X_own=self.X_own[rows])


@dataclass(frozen=True)
class Noise:
    """Additive error in each row's recorded value, which may be a mean of several readings."""

    known: FloatArray  # (n,) variance that is not estimated; 0 for an exact value
    from_reliability: bool = False
    readings: FloatArray | None = None  # (n,) how many readings were averaged
    squares: FloatArray | None = None  # (n,) their sum of squares about that mean
    calibration: Calibration | None = None  # of the readings, and of ``known``

    @property
    def df(self) -> float:
        """Degrees of freedom of the error variance."""
        return np.inf if self.readings is None else np.maximum(self.readings - 1, 0).sum()

    def variance(self, rng: np.random.Generator | None = None) -> FloatArray:
        """Each row's error variance: the estimate, or with ``rng`` a posterior draw."""
        if self.readings is None or self.squares is None:
            return self.known
        single = self.squares.sum() / (self.df if rng is None else rng.chisquare(self.df))
        return np.where(self.readings > 0, single / np.maximum(self.readings, 1), self.known)

    def subset(self, rows: Rows) -> "Noise":
        readings, squares = (None if x is None else x[rows] for x in (self.readings, self.squares))
        calibration = self.calibration and self.calibration.subset(rows)
        return Noise(self.known[rows], self.from_reliability, readings, squares, calibration)


@dataclass(frozen=True)
class Misreading:
    """A category recorded with error. Without an accuracy, validated rows must reveal it."""

    recorded: IntArray  # (n,) level codes, -1 if none
    levels: int
    accuracy: tuple[Accuracy, Accuracy] | None = None  # P(recorded right) for each true level
    counts: FloatArray | None = None  # [true, recorded] in another study

    @property
    def is_stated(self) -> bool:
        return self.accuracy is not None or self.counts is not None

    @property
    def estimated(self) -> bool:
        counted = any(not isinstance(each, Real) for each in self.accuracy or ())
        return counted or self.counts is not None

    def stated(self, rng: np.random.Generator | None = None) -> FloatArray:
        """P(recorded | true), indexed [true, recorded]; with ``rng``, a draw given any counts."""
        if self.counts is not None:
            shares = self.counts + 1 / self.levels
            shares = shares if rng is None else rng.standard_gamma(shares) + 1e-12
            return shares / shares.sum(axis=1, keepdims=True)
        assert self.accuracy is not None
        right = [_proportion(each, rng) for each in self.accuracy]
        return np.array([[right[0], 1 - right[0]], [1 - right[1], right[1]]])

    def log_likelihood(self, table: FloatArray, rows: Rows, strata: IntArray | None) -> FloatArray:
        """(levels, rows) from a [true, stratum, recorded] table; flat where none was recorded."""
        with np.errstate(divide="ignore"):
            padded = np.pad(np.log(table), ((0, 0), (0, 0), (0, 1)))
        return padded[:, 0 if strata is None else strata[rows], self.recorded[rows]]

    def learnt(
        self,
        true: IntArray,
        strata: IntArray | None,
        weights: FloatArray | None,
        rng: np.random.Generator,
    ) -> FloatArray:
        """A draw of the [true, stratum, recorded] table from completed data; Jeffreys' prior."""
        shape = (self.levels, 1 if strata is None else strata.max() + 1, self.levels + 1)
        cells = np.ravel_multi_index(
            (true, 0 if strata is None else strata, self.recorded), shape, mode="wrap"
        )
        counts = np.bincount(cells, weights, np.prod(shape)).reshape(shape)[:, :, :-1]
        draws = rng.standard_gamma(counts + 0.5)
        return draws / draws.sum(axis=2, keepdims=True)


def check_accuracy(name: str, sensitivity: Accuracy, specificity: Accuracy, share: float) -> None:
    """``share`` is the proportion recorded as positive."""
    for option, value in (("sensitivity", sensitivity), ("specificity", specificity)):
        parts = np.atleast_1d(value)
        valid = parts.dtype.kind in "iuf" and parts.shape in ((1,), (2,))
        if not (valid and 0 < parts[0] <= (parts[1] if len(parts) == 2 else 1)):
            raise OptionError(
                f"The {option} of {name!r} must be a proportion, such as 0.9, or counts "
                f"(correct, total), not {value!r}."
            )
    found, cleared = _proportion(sensitivity, None), _proportion(specificity, None)
    if found + cleared <= 1:
        raise DataError(
            f"The sensitivity ({found:.3g}) and specificity ({cleared:.3g}) of {name!r} sum to 1 "
            "or less, so it says nothing about the truth. Check its coding, or supply better "
            "validation data."
        )
    if not 1 - cleared < share < found:
        raise DataError(
            f"{name!r} is positive in {share:.1%} of rows, but a sensitivity of {found:.3g} and a "
            f"specificity of {cleared:.3g} allow only {1 - cleared:.1%} to {found:.1%}. Check "
            "that they apply to these data and are not swapped."
        )


def _proportion(accuracy: Accuracy, rng: np.random.Generator | None) -> float:
    if not isinstance(accuracy, Sequence):
        return float(accuracy)
    right, wrong = accuracy[0] + 0.5, accuracy[1] - accuracy[0] + 0.5
    return right / (right + wrong) if rng is None else rng.beta(right, wrong)
