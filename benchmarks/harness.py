"""Times epimend beside an R peer: same data, same run, one core each."""

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from epimend.core.parallel import single_threaded

# A job is repeated until it has taken this many seconds, or run this many times.
BUDGET, MOST_REPEATS = 4, 26

R_PRELUDE = """
timed <- function(expression) {
  call <- substitute(expression); frame <- parent.frame(); times <- c()
  while (sum(times) < BUDGET && length(times) < MOST_REPEATS) {
    started <- Sys.time(); eval(call, frame)
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  median(if (length(times) > 1) times[-1] else times)
}
answer <- function(...) jsonlite::write_json(list(...), ANSWER, auto_unbox = TRUE, digits = NA)
"""


def seconds(job: Callable[[], object]) -> float:
    """Median wall time on one core, after one untimed run that loads and compiles."""
    times: list[float] = []
    with single_threaded():
        while len(times) < 2 or (sum(times[1:]) < BUDGET and len(times) < MOST_REPEATS):
            started = time.perf_counter()
            job()
            times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def peak_megabytes() -> float:
    """The most memory that this process has held, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_r(script: str, timeout: float | None = None, /, **frames: pd.DataFrame) -> dict:
    """Run R code that sees ``frames`` by name and ends by calling ``answer(name = value)``."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        lines = [f'ANSWER <- "{answer}"; BUDGET <- {BUDGET}; MOST_REPEATS <- {MOST_REPEATS}']
        for name, frame in frames.items():
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
            lines.append(
                f'{name} <- read.csv("{folder}/{name}.csv", na.strings = "", '
                "stringsAsFactors = TRUE)"
            )
        Path(folder, "peer.R").write_text("\n".join([*lines, R_PRELUDE, script]))
        one_core = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        command = ["Rscript", f"{folder}/peer.R"]
        subprocess.run(
            command, check=True, env=one_core, stdout=subprocess.DEVNULL, timeout=timeout
        )
        return json.loads(answer.read_text())


def report(job: str, ours: float, peer: str, theirs: float, target: float) -> None:
    print(
        f"{job}: epimend {ours:.4g} s, {peer} {theirs:.4g} s, "
        f"{theirs / ours:,.1f} times (target {target:g})",
        flush=True,
    )
