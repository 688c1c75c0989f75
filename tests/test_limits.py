"""Oversized requests are refused at once, and long jobs can be interrupted."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

OVERSIZED = """
import resource
import numpy as np, pandas as pd, pytest
import epimend as em

n = 300_000
rows = np.arange(n)
data = pd.DataFrame({"y": np.sin(rows), "a": rows % 1500, "b": rows % 1499, "c": rows % 5000})
data["x"] = data["y"].shift(n // 2)
em.analyze(data[-n // 2 - 50 : -n // 2 + 150], "y ~ x", m=2)  # loads the libraries
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for formula, options, message in [
    ("y ~ C(a) * C(b)", {}, "columns"),
    ("y ~ C(a) + C(b) + ns(x, df=50):C(a)", {}, "columns"),
    ("y ~ C(c)", {}, "5,000 different values"),
    ("y ~ " + " * ".join(f"I(x + {k})" for k in range(40)), {}, "2,000 terms"),
    ("y ~ x" + " + x" * 20_000, {}, "50,000 characters"),
    ("y ~ x", {"m": 10**9}, "10,000"),
    ("y ~ x", {"m": 10_000, "errors": {"x": 0.1}}, "GB"),
    ("y ~ x", {"study": "c", "across": "stratified"}, "stratified"),
    ("y ~ x", {"auxiliary": "c", "kinds": {"c": "nominal"}}, "levels"),
]:
    with pytest.raises(em.EpimendError, match=message):
        em.analyze(data, formula, **options)
"""


def test_refusals_need_no_memory():
    done = subprocess.run(
        [sys.executable, "-c", OVERSIZED], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("workers", ["1", "2"])
def test_an_interrupt_stops_the_job_and_its_workers(tmp_path, workers):
    checkpoint = tmp_path / "runs.jsonl"
    command = [sys.executable, "-m", "epimend", "simulate", "hiv", "--runs", "100000"]
    command += ["--analysis", "imputation", "--workers", workers, "--checkpoint", str(checkpoint)]
    job = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        while job.poll() is None and not (checkpoint.exists() and checkpoint.stat().st_size > 1000):
            time.sleep(0.1)
        os.killpg(job.pid, signal.SIGINT)  # as a terminal does
        # Standard error closes only when every worker has gone too.
        errors = job.communicate(timeout=30)[1]
    except BaseException:
        os.killpg(job.pid, signal.SIGKILL)
        raise
    assert job.returncode == 130
    assert b"Traceback" not in errors
