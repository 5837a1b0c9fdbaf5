"""Each scalar distribution, with two sets of parameters and its twin in SciPy."""

import numpy as onp
from scipy import special, stats

from autodiff import np
from autodiff.gluon import probability as P

LOC, SCALE, SHAPE, CHANCE = [0.3, -1.2], [0.7, 2.0], [0.8, 5.5], [0.25, 0.7]

# The class, its keywords, and a function from those to SciPy's distribution.
CONTINUOUS = {
    "Normal": (P.Normal, {"loc": LOC, "scale": SCALE}, stats.norm),
    "Laplace": (P.Laplace, {"loc": LOC, "scale": SCALE}, stats.laplace),
    "Cauchy": (P.Cauchy, {"loc": LOC, "scale": SCALE}, stats.cauchy),
    "Gumbel": (P.Gumbel, {"loc": LOC, "scale": SCALE}, stats.gumbel_r),
    "StudentT": (P.StudentT, {"df": [1.5, 6.0], "loc": LOC, "scale": SCALE}, stats.t),
    "Exponential": (P.Exponential, {"scale": SCALE}, stats.expon),
    "HalfNormal": (P.HalfNormal, {"scale": SCALE}, stats.halfnorm),
    "HalfCauchy": (P.HalfCauchy, {"scale": SCALE}, stats.halfcauchy),
    "Gamma": (P.Gamma, {"shape": SHAPE, "scale": SCALE}, lambda shape, scale: stats.gamma(shape, scale=scale)),
    "Chi2": (P.Chi2, {"df": SHAPE}, stats.chi2),
    "Weibull": (
        P.Weibull,
        {"concentration": SHAPE, "scale": SCALE},
        lambda concentration, scale: stats.weibull_min(concentration, scale=scale),
    ),
    "Pareto": (P.Pareto, {"alpha": SHAPE, "scale": SCALE}, lambda alpha, scale: stats.pareto(alpha, scale=scale)),
    "FisherSnedecor": (P.FisherSnedecor, {"df1": [3.0, 5.0], "df2": [3.5, 9.0]}, lambda df1, df2: stats.f(df1, df2)),
    "Uniform": (P.Uniform, {"low": LOC, "high": SCALE}, lambda low, high: stats.uniform(low, high - low)),
    "Beta": (P.Beta, {"alpha": SHAPE, "beta": SCALE}, lambda alpha, beta: stats.beta(alpha, beta)),
}
DISCRETE = {
    "Poisson": (P.Poisson, {"rate": SHAPE}, lambda rate: stats.poisson(rate)),
    "Bernoulli": (P.Bernoulli, {"prob": CHANCE}, lambda prob: stats.bernoulli(prob)),
    "Bernoulli by logit": (P.Bernoulli, {"logit": LOC}, lambda logit: stats.bernoulli(special.expit(logit))),
    "Binomial": (P.Binomial, {"n": [4, 9], "prob": CHANCE}, lambda n, prob: stats.binom(n, prob)),
    "Geometric": (P.Geometric, {"logit": LOC}, lambda logit: stats.geom(special.expit(logit), loc=-1)),
    "NegativeBinomial": (P.NegativeBinomial, {"n": SHAPE, "prob": CHANCE}, lambda n, prob: stats.nbinom(n, 1 - prob)),
}
FAMILIES = CONTINUOUS | DISCRETE


def exact(values):
    return np.array(values, dtype="float64")


def pair(name, change=lambda values: values):
    """Our distribution in float64, and SciPy's."""
    kind, keywords, twin = FAMILIES[name]
    keywords = {key: change(onp.array(values, "float64")) for key, values in keywords.items()}
    return kind(**{key: exact(values) for key, values in keywords.items()}), twin(**keywords)
