"""Arrays of both dialects in other libraries: each gives what it gives for NumPy's arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import linear_model, metrics, model_selection, preprocessing

import autodiff as mx
from tests.support import assert_close, values

DATA = {"v": values(12), "m": values(12, 3), "labels": np.arange(12, dtype="int32") % 2}

both_dialects = pytest.mark.parametrize("dialect", [mx.np, mx.nd], ids=["np", "nd"])


def pixels(method, *args, **kwargs):
    figure = Figure((1, 1), 40)
    getattr(figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[]), method)(*args, **kwargs)
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())


USES = {
    "plot": lambda v, m, labels: pixels("plot", v, m),
    "scatter": lambda v, m, labels: pixels("scatter", m[:, 0], v, c=labels),
    "imshow": lambda v, m, labels: pixels("imshow", m),
    "hist": lambda v, m, labels: pixels("hist", v),
    "hist of columns": lambda v, m, labels: pixels("hist", m),
    "boxplot": lambda v, m, labels: pixels("boxplot", m),
    "Series": lambda v, m, labels: pd.Series(v, index=labels).groupby(level=0).mean(),
    "DataFrame": lambda v, m, labels: pd.DataFrame(m).assign(v=v).corr(),
    "DataFrame of columns": lambda v, m, labels: pd.DataFrame({"v": v, "y": labels}).groupby("y").sum(),
    "estimator": lambda v, m, labels: linear_model.LogisticRegression().fit(m, labels).predict_proba(m),
    "transformer": lambda v, m, labels: preprocessing.StandardScaler().fit_transform(m),
    "metric": lambda v, m, labels: metrics.confusion_matrix(labels, m.argmax(axis=1)),
    "split": lambda v, m, labels: model_selection.train_test_split(m, stratify=labels, random_state=0)[0],
    "mean": lambda v, m, labels: np.mean(m, axis=0, dtype="float16"),
    "pickle": lambda v, m, labels: pickle.loads(pickle.dumps(m[2:4], pickle.HIGHEST_PROTOCOL)),
}


@both_dialects
@pytest.mark.parametrize("use", USES)
def test_another_library_takes_our_arrays(use, dialect):
    ours = {name: dialect.array(data, dtype=data.dtype) for name, data in DATA.items()}
    assert_close(USES[use](**ours), USES[use](**DATA), 1e-3)


@both_dialects
def test_we_take_tables(dialect):
    table = pd.DataFrame(DATA["m"])
    assert_close(dialect.array(table), DATA["m"])
    assert_close(dialect.array(table[1]), DATA["m"][:, 1])


@both_dialects
def test_asarray_copies_unless_told_not_to(dialect):
    x = dialect.zeros(2)
    np.asarray(x)[0] = x.to_numpy()[0] = 1
    np.asarray(x, copy=False)[1] = 2
    assert x.tolist() == [0, 2]
