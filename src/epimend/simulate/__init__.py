"""Data with a known truth, and simulation studies."""

from epimend.simulate.cohort import cohort
from epimend.simulate.competing import fine_gray
from epimend.simulate.dental import dental
from epimend.simulate.designs import DESIGNS, run
from epimend.simulate.hiv_cohort import hiv
from epimend.simulate.rehearsal import rehearse
from epimend.simulate.scenarios import SCENARIOS, scenario
from epimend.simulate.several_studies import consortium, meta
from epimend.simulate.simulated import Simulated
from epimend.simulate.structured import STRUCTURES, structured
from epimend.simulate.study import SimulationStudy, study

__all__ = [
    "DESIGNS",
    "SCENARIOS",
    "STRUCTURES",
    "Simulated",
    "SimulationStudy",
    "cohort",
    "consortium",
    "dental",
    "fine_gray",
    "hiv",
    "meta",
    "rehearse",
    "run",
    "scenario",
    "structured",
    "study",
]
