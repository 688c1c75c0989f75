"""Data with a known truth, and simulation studies."""

from epimend.simulate.dental import dental
from epimend.simulate.hiv_cohort import hiv
from epimend.simulate.simulated import Simulated

__all__ = ["Simulated", "dental", "hiv"]
