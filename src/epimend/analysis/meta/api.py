"""The public ``meta``."""

import numpy as np

from epimend.analysis.meta.estimates import Estimates, read_estimates
from epimend.analysis.meta.moderators import moderator_matrix
from epimend.analysis.meta.multivariate import MultivariateMetaAnalysis
from epimend.analysis.meta.results import MetaAnalysis, MetaRegression
from epimend.analysis.options import MetaCall
from epimend.core.errors import DataError, OptionError, counted
from epimend.core.options import takes
from epimend.data.quoting import takes_backticks
from epimend.stats.meta import fit_meta, fit_meta_regression
from epimend.stats.multivariate_meta import fit_multivariate_meta

# Two points always lie on a line.
FEWEST_FOR_CORRELATION = 3


@takes_backticks
@takes(MetaCall)
def meta(call: MetaCall) -> MetaAnalysis | MetaRegression | MultivariateMetaAnalysis:
    """Pool the estimates of K studies.

    Returns
    -------
    MetaAnalysis, MetaRegression or MultivariateMetaAnalysis
        For one outcome, for one with ``moderators``, and for several.

    Examples
    --------
    >>> import epimend as em
    >>> result = em.meta([-0.9, -0.2, -0.5, 0.1], se=[0.3, 0.2, 0.4, 0.2], ratio="Risk ratio")
    >>> result.table().index.tolist()
    ['Overall']
    """
    method, interval, ratio, between = call.method, call.interval, call.ratio, call.between
    moderators, correlation, data = call.moderators, call.correlation, call.data
    if ratio is not None and not isinstance(ratio, str):
        raise OptionError(f"ratio={ratio!r} must be a name, such as 'Odds ratio'.")
    given = read_estimates(
        call.estimates, call.variances, call.se, correlation, call.studies, data, call.kinds
    )
    if len(given.outcomes) > 1:
        if moderators is not None:
            raise OptionError("Moderators need a single outcome. Regress one outcome at a time.")
        if method == "pm":
            raise OptionError("method='pm' is for one outcome. Use 'reml', 'ml' or 'dl'.")
        if method != "fixed" and between == "unstructured":
            _require_joint_reports(given)
        fit = fit_multivariate_meta(
            given.values, given.covariances, "moments" if method == "dl" else method, between
        )
        return MultivariateMetaAnalysis(given, method, interval, ratio, fit, between, correlation)

    y, v = given.values.T, given.variances.T
    if moderators is None:
        return MetaAnalysis(given, method, interval, ratio, fit_meta(y, v, method, interval))
    matrix = moderator_matrix(moderators, data, given, call.kinds)
    regression = fit_meta_regression(y, v, matrix.X, method, interval)
    return MetaRegression(given, method, interval, ratio, regression, matrix)


def _require_joint_reports(given: Estimates) -> None:
    reported = ~np.isnan(given.values)
    together = reported.T @ reported.astype(int)
    fewest = np.where(np.eye(len(together), dtype=bool), np.inf, together)
    j, k = np.unravel_index(fewest.argmin(), fewest.shape)
    if len(reported) > 1 and together[j, k] < FEWEST_FOR_CORRELATION:
        raise DataError(
            f"{given.outcomes[j]!r} and {given.outcomes[k]!r} are reported together by "
            f"{counted(together[j, k], 'study')}, too few to estimate their between-study "
            "correlation. Fix it at zero with between='diagonal' (--between diagonal), or analyse "
            "the outcomes separately."
        )
