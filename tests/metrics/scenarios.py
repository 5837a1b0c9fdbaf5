"""Metrics fed alike on MXNet and here. tools/record_training.py stores MXNet's answers."""

from functools import partial

import numpy as np


def classes(count):
    return lambda random, size: (random.randint(0, count, size), random.dirichlet(np.ones(count), size))


def sequences(random, size):
    return random.randint(0, 4, (size, 3)), random.dirichlet(np.ones(4), (size, 3))


def tags(random, size):
    return random.randint(0, 2, (size, 3)), random.rand(size, 3)


def chances(random, size):
    return random.randint(0, 2, size), random.rand(size)


def numbers(*shape):
    return lambda random, size: (random.randn(size, *shape), random.randn(size, *shape))


BOTH = {
    "accuracy": ("acc", {}, classes(4)),
    "accuracy_axis": ("acc", {"axis": 2}, sequences),
    "top_k": ("top_k_acc", {"top_k": 2}, classes(4)),
    "f1": ("f1", {}, classes(2)),
    "mcc": ("mcc", {}, classes(2)),
    "pcc": ("pcc", {}, classes(4)),
    "cross_entropy": ("ce", {}, classes(4)),
    "perplexity": ("perplexity", {"ignore_label": 1}, classes(4)),
    "mae": ("mae", {}, numbers()),
    "mse": ("mse", {}, numbers(3)),
    "rmse": ("rmse", {}, numbers(3)),
    "pearson": ("pearsonr", {}, numbers()),
    "loss": ("loss", {}, numbers(2)),
    "torch": ("torch", {}, numbers(2)),
    "custom": (lambda label, pred: (float(abs(label - pred).max()), 2), {}, numbers()),
    "composite": (["acc", "ce"], {}, classes(3)),
}
ONLY_V1 = {
    "f1_micro": ("f1", {"average": "micro"}, classes(2)),
    "mcc_micro": ("mcc", {"average": "micro"}, classes(2)),
    "nll": ("nll_loss", {}, classes(4)),
    "caffe": ("caffe", {}, numbers()),
}
ONLY_V2 = {
    "f1_threshold": ("f1", {"threshold": 0.3}, chances),
    "f1_multiclass": ("f1", {"class_type": "multiclass", "average": "macro"}, classes(4)),
    "f1_multilabel": ("f1", {"class_type": "multilabel"}, tags),
    "fbeta": ("fbeta", {"beta": 2, "class_type": "multilabel", "average": "macro"}, tags),
    "binary_accuracy": ("binaryaccuracy", {"threshold": 0.6}, chances),
    "from_logits": ("ce", {"from_logits": True, "ignore_label": 0}, classes(4)),
    "distance": ("meanpairwisedistance", {"p": 4}, numbers(3)),
    "cosine": ("meancosinesimilarity", {}, numbers(3)),
}


def make(generation, mx, name, options):
    return (mx.metric if generation == 1 else mx.gluon.metric).create(name, **options)


def values(generation, name, options, draw, mx):
    """The values after each of three unequal updates, the last with two batches. 1.x resets its local tally once."""
    metric, random, seen = make(generation, mx, name, options), np.random.RandomState(1), []
    array = mx.nd.array if generation == 1 else mx.np.array
    for sizes in ([9], [14], [7, 11]):
        batches = [[array(x.astype("float32")) for x in draw(random, size)] for size in sizes]
        metric.update(*map(list, zip(*batches, strict=True)))
        seen += [float(value) for _, value in metric.get_name_value()]
        if generation == 1:
            seen += [float(value) for _, value in metric.get_global_name_value()]
            if sizes == [9]:
                metric.reset_local()
    return seen


def names(generation, cases, mx):
    return [name for case in cases.values() for name, _ in make(generation, mx, *case[:2]).get_name_value()]


def table(generation, cases):
    scenarios = {key: partial(values, generation, *case) for key, case in cases.items()}
    return scenarios | {"names": partial(names, generation, cases)}


V1, V2 = table(1, BOTH | ONLY_V1), table(2, BOTH | ONLY_V2)
