"""Saves files with whichever release is installed, so that later ones can show they open them."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import epimend as em

folder = Path(__file__).with_name("saved") / sys.argv[1]
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(1)
data = em.simulate.hiv(80, seed=1).data.round(2)
data = data.assign(
    study=np.repeat([1, 2], 40), age=rng.integers(20, 60, 80), sex=rng.integers(0, 2, 80), one=1
)
em.impute(
    data,
    "Surv(time, died) ~ log(cd4) + cut(vl, [50000]) + sex",
    errors={"log(cd4)": 0.26, "sex": em.Error(sensitivity=(95, 100), specificity=0.99)},
    shifts={"log(cd4)": -1},
    auxiliary=["age", "one"],
    study="study",
    across="stratified",
    m=2,
    cycles=3,
    seed=1,
).save(folder / "cohort.epimend")
em.simulate.run(
    "hiv", 2, analyses=["complete cases"], n=200, seed=1, checkpoint=folder / "runs.jsonl"
)

em.write(data, folder / "cohort.csv")
command = ["analyze", "cohort.csv", "Surv(time, died) ~ log(cd4) + sex", "--error", "log(cd4)=0.26"]
command += ["-m", "3", "--method", "emb", "--ridge", "2", "--column", "vl", "--ml", "--seed", "1"]
command += ["--prior", "cd4=2:90:5", "--missing", "age=99", "--monthfirst", "--test", "sex"]
command += ["--table", "estimates.csv", "--save-plan", "plan.toml"]
subprocess.run([sys.executable, "-m", "epimend", *command], cwd=folder, check=True)
