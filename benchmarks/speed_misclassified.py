"""Speed of `misclassified` beside NumPyro and JAGS, and agreement of their posteriors.

    pip install numpyro
    python benchmarks/speed_misclassified.py [--size small] [--peers numpyro jags]

Speed is the smallest bulk effective size over the non-latent parameters per processor second,
warm-up included. Every program gets the same data and priors, and runs one chain at a time.
NumPyro's time includes its compiling, which it repeats on every run; epimend's one-off compiling
is left out. Do not pin this script to one core: JAX 0.12 then leaks memory until none is left.
JAGS needs R with rjags, and takes about 20 minutes at full size.
"""

import argparse
import os
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from harness import run_r

import epimend as em
from epimend.simulate.dental import DentalStudy, dental
from epimend.stats.nuts import diagnose

SIZES = {
    "full": {},
    "small": {"children": 60, "teeth": 6, "surfaces": 4, "examiners": 6, "validation_children": 60},
}
# Warm-up and kept iterations of each peer's one chain.
ITERATIONS = {
    ("numpyro", "full"): (400, 4000),
    ("numpyro", "small"): (1000, 10_000),
    ("jags", "full"): (300, 700),
    ("jags", "small"): (1000, 10_000),
}
TARGETS = {"numpyro": 10, "jags": 1000}
PRIOR_SD = np.array([5, 2.5, 2.5, 2.5, 2.5])
FACTORS = {"child": ["child"], "tooth": ["child", "tooth"], "examiner": ["examiner"]}

JAGS = """
model <- "model {
  for (i in 1:n) {
    logit(risk[i]) <- inprod(x[i, ], beta) + u[child[i]] + v[tooth[i]] + w[examiner[i]]
    s[i] ~ dbern(1 - sp[pattern[i]] + (se[pattern[i]] + sp[pattern[i]] - 1) * risk[i])
  }
  for (k in 1:4) {
    logit(se[k]) <- inprod(z[k, ], alpha)
    logit(sp[k]) <- inprod(z[k, ], delta)
    found[k] ~ dbin(se[k], decayed[k])
    cleared[k] ~ dbin(sp[k], sound[k])
  }
  for (j in 1:levels[1]) { u[j] ~ dnorm(0, pow(sd[1], -2)) }
  for (j in 1:levels[2]) { v[j] ~ dnorm(0, pow(sd[2], -2)) }
  for (j in 1:levels[3]) { w[j] ~ dnorm(0, pow(sd[3], -2)) }
  for (j in 1:5) { beta[j] ~ dnorm(0, pow(prior_sd[j], -2)) }
  for (j in 1:3) {
    alpha[j] ~ dnorm(0, pow(prior_sd[j], -2))
    delta[j] ~ dnorm(0, pow(prior_sd[j], -2))
    sd[j] ~ dnorm(0, pow(2.5, -2)) T(0, )
  }
}"
groups <- rows[c("child", "tooth", "examiner")] + 1
data <- c(groups, counts[c("found", "decayed", "cleared", "sound")], list(
  n = nrow(rows), s = rows$caries, pattern = rows$pattern + 1, levels = sapply(groups, max),
  x = cbind(1, as.matrix(rows[c("age", "girl", "molar", "occlusal")])),
  z = cbind(1, counts$molar, counts$occlusal), prior_sd = c(5, 2.5, 2.5, 2.5, 2.5)))
start <- list(beta = c(-4, 0, 0, 0, 0), alpha = c(1, 0, 0), delta = c(4, 0, 0), sd = c(1, 1, 1),
              .RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
used <- system.time({
  chain <- rjags::jags.model(textConnection(model), data, start, n.adapt = run$warmup, quiet = TRUE)
  draws <- rjags::jags.samples(chain, c("beta", "alpha", "delta", "sd"), run$draws)
})
draws <- lapply(draws[c("beta", "alpha", "delta", "sd")], function(one) t(unclass(one)[, , 1]))
answer(draws = do.call(cbind, draws), seconds = used[["user.self"]] + used[["sys.self"]])
"""


def peer_tables(study: DentalStudy) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The main rows with age standardised and groups numbered, and the validation counts."""
    main, checked = study.main, study.validation
    rows = main.assign(
        age=(main.age - main.age.mean()) / main.age.std(ddof=0),
        pattern=2 * main.molar + main.occlusal,
        **{name: main.groupby(keys).ngroup() for name, keys in FACTORS.items()},
    )
    counts = checked.assign(
        decayed=checked.benchmark,
        sound=1 - checked.benchmark,
        found=checked.benchmark * checked.caries,
        cleared=(1 - checked.benchmark) * (1 - checked.caries),
    )
    return rows, counts.groupby(["molar", "occlusal"], as_index=False).sum()


def run_numpyro(study: DentalStudy, warmup: int, draws: int) -> tuple[np.ndarray, float]:
    import jax
    import numpyro
    from numpyro import distributions as dist
    from numpyro import infer

    rows, counts = peer_tables(study)
    x = np.column_stack([np.ones(len(rows)), rows[["age", "girl", "molar", "occlusal"]]])
    z = np.column_stack([np.ones(4), counts[["molar", "occlusal"]]])

    def model():
        beta = numpyro.sample("beta", dist.Normal(0, PRIOR_SD))
        se = jax.nn.sigmoid(z @ numpyro.sample("alpha", dist.Normal(0, PRIOR_SD[:3])))
        sp = jax.nn.sigmoid(z @ numpyro.sample("delta", dist.Normal(0, PRIOR_SD[:3])))
        sd = numpyro.sample("sd", dist.HalfNormal(np.full(3, 2.5)))
        log_odds = x @ beta
        for k, name in enumerate(FACTORS):
            effects = numpyro.sample(name, dist.Normal(np.zeros(rows[name].max() + 1)))
            log_odds += sd[k] * effects[rows[name].to_numpy()]
        pattern = rows.pattern.to_numpy()
        recorded = (1 - sp)[pattern] + (se + sp - 1)[pattern] * jax.nn.sigmoid(log_odds)
        numpyro.sample("caries", dist.Bernoulli(recorded), obs=rows.caries.to_numpy())
        for right, total, chance in [("found", "decayed", se), ("cleared", "sound", sp)]:
            readings = dist.Binomial(counts[total].to_numpy(), chance)
            numpyro.sample(right, readings, obs=counts[right].to_numpy())

    start = infer.init_to_value(values={"alpha": np.eye(3)[0], "delta": 4 * np.eye(3)[0]})
    started = time.process_time()
    sampler = infer.NUTS(model, init_strategy=start)
    chain = infer.MCMC(sampler, num_warmup=warmup, num_samples=draws, progress_bar=False)
    chain.run(jax.random.key(1))
    samples = chain.get_samples()
    kept = np.hstack([samples[name] for name in ("beta", "alpha", "delta", "sd")], dtype=float)
    return kept, time.process_time() - started


def run_jags(study: DentalStudy, warmup: int, draws: int) -> tuple[np.ndarray, float]:
    rows, counts = peer_tables(study)
    run = pd.DataFrame({"warmup": [warmup], "draws": [draws]})
    answer = run_r(JAGS, rows=rows, counts=counts, run=run)
    return np.array(answer["draws"]), answer["seconds"]


def in_user_units(draws: np.ndarray, study: DentalStudy) -> np.ndarray:
    slope = draws[:, 1] / study.main.age.std(ddof=0)
    return np.column_stack([draws[:, 0] - slope * study.main.age.mean(), slope, draws[:, 2:]])


def effective_sizes(draws: np.ndarray) -> np.ndarray:
    # The halves stand for two chains, as R-hat refuses a single one.
    return diagnose(np.array(np.split(draws, 2))).ess_bulk


def fit(study: DentalStudy, workers: int | None):
    return em.misclassified(
        study.main,
        study.formula,
        validation=study.validation,
        truth="benchmark",
        sensitivity=study.accuracy_formula,
        specificity=study.accuracy_formula,
        seed=1,
        workers=workers,
    )


def compare(peer: str, size: str, study: DentalStudy, ours: pd.DataFrame, speed: float) -> None:
    run = {"numpyro": run_numpyro, "jags": run_jags}[peer]
    draws, seconds = run(study, *ITERATIONS[peer, size])
    draws = in_user_units(draws, study)
    sizes = effective_sizes(draws)
    ours = ours.loc[study.truth.index]
    agreement = pd.DataFrame(
        {
            "epimend": ours.estimate,
            peer: draws.mean(axis=0),
            "gap in SDs": (ours.estimate - draws.mean(axis=0)) / draws.std(axis=0),
            "SD ratio": ours.se / draws.std(axis=0),
            f"{peer} ESS": sizes.round(),
        }
    )
    theirs = sizes.min() / seconds
    print(f"\n{agreement.round(3).to_string()}")
    print(
        f"Largest gap {agreement['gap in SDs'].abs().max():.3f} SD (target 0.15), largest SD "
        f"difference {(agreement['SD ratio'] - 1).abs().max():.1%} (target 10%)"
        + ("; too few effective draws to judge by" if sizes.min() < 200 else "")
    )
    print(
        f"{peer}: {sizes.min():.0f} effective draws in {seconds:.1f} processor s, {theirs:.3g} a "
        f"second; epimend is {speed / theirs:,.1f} times as fast "
        f"(target at full size {TARGETS[peer]:,})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--peers", choices=TARGETS, nargs="*", default=["numpyro"])
    parser.add_argument("--fit-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    study = dental(**SIZES[options.size], seed=1)
    if options.fit_only:
        print(fit(study, None), flush=True)
        return
    fit(dental(**SIZES["small"], seed=1), 1)  # compiles

    started = time.perf_counter()
    subprocess.run([sys.executable, __file__, "--size", options.size, "--fit-only"], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak / 2 ** (20 if sys.platform == "darwin" else 10)
    print(
        f"\nA new process on {os.cpu_count()} cores: converged in "
        f"{time.perf_counter() - started:.1f} s (target 60), {megabytes:.0f} MB (target 1,000)"
    )
    started = time.process_time()
    ours = fit(study, 1).diagnostics()
    seconds = time.process_time() - started
    speed = ours.ess_bulk.min() / seconds
    print(
        f"epimend: {ours.ess_bulk.min():.0f} effective draws in {seconds:.1f} processor s, "
        f"{speed:.3g} a second",
        flush=True,
    )
    for peer in options.peers:
        compare(peer, options.size, study, ours, speed)


if __name__ == "__main__":
    main()
