"""SciPy and scikit-learn in their array API modes."""

import os
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.downstream, pytest.mark.quick]

LIBRARIES = """
import numpy, sklearn, autodiff as mx
from scipy import fft, special, stats
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, preprocessing

sklearn.set_config(array_api_dispatch=True)
random = numpy.random.default_rng(0)
x, y = random.normal(size=(20, 4)), numpy.arange(20) % 2
for call in (
    lambda x, y: special.logsumexp(x, axis=1),
    lambda x, y: special.softmax(x, axis=1),
    lambda x, y: stats.zscore(x),
    lambda x, y: stats.ttest_1samp(x, 0.1).pvalue,
    lambda x, y: fft.irfft(fft.rfft(x)[:, :2], 4),
    lambda x, y: preprocessing.MinMaxScaler().fit_transform(x),
    lambda x, y: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    lambda x, y: linear_model.Ridge(solver="svd").fit(x, x[:, 0] ** 2).predict(x),
    lambda x, y: discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
    lambda x, y: metrics.pairwise.cosine_similarity(x),
):
    ours = call(mx.np.array(x), mx.np.array(y))
    assert type(ours) is mx.np.ndarray
    numpy.testing.assert_allclose(ours.asnumpy(), call(x, y), atol=1e-8)

variable = mx.np.array(x)
variable.attach_grad()
with mx.autograd.record():
    total = special.logsumexp(variable)
total.backward()
numpy.testing.assert_allclose(variable.grad.asnumpy(), special.softmax(x))
"""


def test_scipy_and_scikit_learn_compute_with_our_arrays():
    pytest.importorskip("sklearn", "1.7")
    pytest.importorskip("scipy", "1.16")
    settings = os.environ | {"SCIPY_ARRAY_API": "1"}  # which SciPy reads as it is imported
    outcome = subprocess.run([sys.executable, "-c", LIBRARIES], env=settings, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
