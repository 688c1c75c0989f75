"""Ejection fraction and BNP in 28 centres, some of which never measured a confounder.

    python examples/heart_failure.py heart_failure_ipd.csv

The data come with R's micemd package, and were simulated by Audigier et al. (2018) from the GREAT
network. Export them with empty cells for missing values.
"""

import sys

import epimend as em

data = em.read(sys.argv[1])
measured = data.groupby("centre").count() > 0
print("Centres that never measured each variable:", (~measured).sum().to_dict(), sep="\n")

formula = "lvef ~ afib + bnp + bmi + age + gender"
result = em.analyze(data, formula, study="centre", m=20, seed=1)
print(result)
print(result.compare().loc["afib"].unstack().round(4))

joint = em.fpama(data, formula, study="centre", exposure="afib", seed=1)
print(joint)
result.forest("afib", "afib-forest.svg")
joint.plot("afib-adjustment.svg")
