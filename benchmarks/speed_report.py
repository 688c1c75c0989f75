"""The time that a report adds to the default analysis of the large cohort, and its size."""

import tempfile
import time
from pathlib import Path

from datasets import COHORT_ERRORS, COHORT_FORMULA, cohort

import epimend as em

analysis = em.analyze(cohort(), COHORT_FORMULA, errors=COHORT_ERRORS, seed=1, workers=1)
with tempfile.TemporaryDirectory() as folder:
    path, started = Path(folder) / "report.html", time.process_time()
    analysis.report(path)
    seconds = time.process_time() - started
    print(f"m = {analysis.m}: {seconds:.1f} s, {path.stat().st_size / 1e6:.2f} MB")
