import numpy as np
from scipy import stats

from tests.operators.record import Call, Record
from tests.support import positive

REALS, COUNTS = positive(2, 3) * [1, 1, -1], np.array([[0, 1, 4], [2, -1, 3]], "int32")
FIRST, SECOND = positive(2, seed=1), positive(2, seed=2) / 2


def density(log_density):
    def reference(sample, *parameters, is_log=False):
        logs = log_density(sample, *[parameter[:, None] for parameter in parameters])
        return logs if is_log else np.exp(logs)

    return reference


for name, log_density, sample, parameters in [
    ("uniform", lambda x, low, high: stats.uniform.logpdf(x, low, high - low), REALS, [-FIRST / 9, FIRST + 1]),
    ("normal", stats.norm.logpdf, REALS, [FIRST, SECOND]),
    ("gamma", lambda x, shape, rate: stats.gamma.logpdf(x, shape, scale=1 / rate), REALS, [FIRST, SECOND]),
    ("exponential", lambda x, rate: stats.expon.logpdf(x, scale=1 / rate), REALS, [FIRST]),
    ("poisson", stats.poisson.logpmf, COUNTS, [FIRST]),
    ("negative_binomial", stats.nbinom.logpmf, COUNTS, [FIRST, SECOND]),
    (
        "generalized_negative_binomial",
        lambda x, mu, a: stats.nbinom.logpmf(x, 1 / a, 1 / (1 + mu * a)),
        COUNTS,
        [FIRST, SECOND],
    ),
]:
    sample = sample if sample is COUNTS else sample.astype("float32")
    Record(
        f"nd.random_pdf_{name}",
        density(log_density),
        [
            Call(sample, *parameters),
            Call(
                positive(2, 3) if sample is not COUNTS else abs(COUNTS).astype("float32") + 1, *parameters, is_log=True
            ),
        ],
        bad=[(Call(sample.T, *parameters), "must begin"), (Call(sample, *parameters[:-1], -parameters[-1]), "must be")],
    )

SHARES = positive(2, 4, 3) / positive(2, 4, 3).sum(-1, keepdims=True)
Record(
    "nd.random_pdf_dirichlet",
    lambda x, alpha: [np.stack([stats.dirichlet.pdf((x[i].T / x[i].sum(-1)), alpha[i]) for i in range(2)])],
    [Call(SHARES, positive(2, 3))],
    bad=[(Call(SHARES, positive(2, 4)), "must begin and end")],
)
