"""Writes misclassified.json: NumPyro's posterior for a small simulated study.

PYTHONPATH=benchmarks python tests/reference/misclassified.py
"""

import json
from pathlib import Path

from speed_misclassified import SIZES, effective_sizes, in_user_units, run_numpyro

from epimend.simulate.dental import dental

options = SIZES["small"] | {"seed": 1}
study = dental(**options)
draws = in_user_units(run_numpyro(study, 1000, 30_000)[0], study)
answer = {
    "study": options,
    "cases": int(study.main.caries.sum()),
    "mean": draws.mean(axis=0).round(4).tolist(),
    "sd": draws.std(axis=0).round(4).tolist(),
    "ess_bulk": effective_sizes(draws).round().tolist(),
}
Path(__file__).with_suffix(".json").write_text(json.dumps(answer) + "\n")
