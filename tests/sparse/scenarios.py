"""Programs whose results `tools/record_sparse.py` records from MXNet 1.9.1. Each gets the module `mx`."""

import itertools

import numpy as np

STYPES = ("default", "csr", "row_sparse")
A = np.array([[0, 0.5, 0], [0, 0, 0], [0.25, 0, 0.75]], "float32")
B = np.array([[0.5, 0.125, 0], [0, 0, 2], [0, 0, 0]], "float32")

_UNARY = """
abs sign sqrt cbrt exp sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh erf floor ceil trunc fix round
rint negative square expm1 log1p degrees radians logical_not relu sigmoid softsign identity zeros_like ones_like
BlockGrad make_loss sum mean norm transpose flatten
"""
OF_ONE = [f"nd.{name}(x)" for name in _UNARY.split()] + [
    "x + 1", "x + 0", "x - 0", "x * 2", "2 * x", "x / 2", "x ** 2", "-x", "nd.maximum(x, 0)", "x > 0", "x >= 0.5",
    "x >= 0", "x < 0", "x == 0.5", "x == 0", "x != 0", "x.clip(-1, 0.4)", "nd.cast(x, 'float64')",
    "x.astype('float64')", "x.copy()", "x.detach()", "x.sum(axis=1)", "x.sum(axis=0, keepdims=True)",
    "x.mean(axis=1)", "x.norm(axis=0)", "x.norm(ord=1, axis=1)", "x.slice((1,), (3,))", "x.slice((0, 1), (3, 3))",
    "x.slice((0,), (3,), (2,))", "nd.concat(x, x, dim=0)", "nd.concat(x, x, dim=1)", "nd.add_n(x, x, x)",
    "nd.contrib.quadratic(x, a=1, b=1)", "x * nd.array([[1, 2, 3]])", "x * nd.array([[1], [2], [3]])",
    "x / nd.array([1, 2, 4])", "x + nd.ones((1, 3))", "nd.take(x, nd.array([2, 0, 9]))", "x.tostype('default')",
]  # fmt: skip
OF_TWO = [
    "x + y", "x - y", "x * y", "nd.sparse.add(x, y)", "nd.sparse.multiply(x, y)", "nd.elemwise_sub(x, y)",
    "nd.elemwise_mul(x, y)", "nd.broadcast_add(x, y)", "nd.broadcast_mul(x, y)", "nd.add_n(x, y)", "nd.maximum(x, y)",
    "nd._internal._maximum(x, y)", "nd._internal._hypot(x, y)", "nd.dot(x, y)", "nd.dot(x, y, transpose_a=True)",
    "nd.dot(x, y, transpose_b=True)", "nd.dot(x, y, True, True)", "nd.dot(x, y, forward_stype='csr')",
    "nd.dot(x, y, forward_stype='row_sparse')", "nd.dot(x, y, forward_stype='default')",
    "nd.FullyConnected(x, y.tostype('default'), nd.array([1, 2, 3]), num_hidden=3)",
]  # fmt: skip


def operands(expression):
    """Each choice of storages for an expression's operands."""
    return list(itertools.product(STYPES, repeat=1 + (expression in OF_TWO)))


def evaluate(nd, expression, arrays):
    return eval(expression, {"nd": nd, **dict(zip("xy", arrays))})  # noqa: B905


def result_stypes(mx, expression):
    choices = [[mx.nd.array(x).tostype(s) for x, s in zip((A, B), stypes)] for stypes in operands(expression)]  # noqa: B905
    return [evaluate(mx.nd, expression, arrays).stype for arrays in choices]


DECAY = {"learning_rate": 0.1, "wd": 0.1}
OPTIMIZERS = {
    "sgd": ("sgd", DECAY),
    "momentum": ("sgd", {"momentum": 0.9, "clip_gradient": 0.7, **DECAY}),
    "eager momentum": ("sgd", {"momentum": 0.9, "lazy_update": False, **DECAY}),
    "adam": ("adam", DECAY),
    "eager adam": ("adam", {"lazy_update": False, **DECAY}),
    "adagrad": ("adagrad", {"learning_rate": 0.1}),
    "groupadagrad": ("groupadagrad", {"learning_rate": 0.1}),
    "ftrl": ("ftrl", DECAY),
    "rmsprop": ("rmsprop", DECAY),
    "lars": ("lars", {"momentum": 0.9, "eta": 1, **DECAY}),
    "lbsgd": ("lbsgd", DECAY),
}
TABLE = np.linspace(-1, 2, 12, dtype="float32").reshape(6, 2)
# The rows of each batch, and the factor of each. The row 1 is once looked up with a gradient of zero.
BATCHES = [([1, 3, 1], [1, -2, 0.5]), ([0, 3], [1, 1]), ([4, 1, 0], [2, 0, -1])]


def trained_table(mx, name, hybridize=None):
    table = mx.gluon.nn.Embedding(6, 2, sparse_grad=True)
    table.initialize(mx.init.Constant(mx.nd.array(TABLE)))
    if hybridize:
        hybridize(table)
    trainer = mx.gluon.Trainer(table.collect_params(), OPTIMIZERS[name][0], dict(OPTIMIZERS[name][1]))
    for rows, factors in BATCHES:
        with mx.autograd.record():
            loss = table(mx.nd.array(rows)) ** 2 * mx.nd.array(factors).reshape((-1, 1))
        loss.backward()
        trainer.step(2)
    return table.weight.data().asnumpy().tolist()


def updated_row_sparse_weight(mx, name):
    updater = mx.optimizer.get_updater(mx.optimizer.create(OPTIMIZERS[name][0], **OPTIMIZERS[name][1]))
    weight = mx.nd.array(TABLE).tostype("row_sparse")
    for rows in [1, 3], [0, 3], [0, 1, 4]:
        updater(0, mx.nd.sparse.row_sparse_array((TABLE[rows] + 1, rows), shape=TABLE.shape), weight)
    return weight.asnumpy().tolist()


UPDATES = {
    "nd.sgd_update": (0, {"wd": 0.1}),
    "nd.sgd_mom_update": (1, {"wd": 0.1, "momentum": 0.9}),
    "nd.sgd_mom_update ": (1, {"wd": 0.1, "momentum": 0.9, "lazy_update": False}),
    "nd.adam_update": (2, {"wd": 0.1}),
    "nd.ftrl_update": (2, {"wd": 0.1}),
    "nd.sparse.adagrad_update": (1, {}),
}


def update_operator(mx, name):
    """The weight and the states after a step."""
    count, settings = UPDATES[name]
    weight = mx.nd.array(TABLE).tostype("row_sparse")
    stype = "row_sparse" if settings.get("lazy_update", True) else "default"
    states = [mx.nd.array(TABLE**2 + 1).tostype(stype) for _ in range(count)]
    grad = mx.nd.sparse.row_sparse_array(([[1, -2], [0, 0]], [1, 4]), shape=TABLE.shape)
    evaluate(mx.nd, name, [])(weight, grad, *states, lr=0.1, out=weight, **settings)
    return [x.asnumpy().tolist() for x in (weight, *states)]


def factorization_machine(mx):
    """A Module with CSR batches and row-sparse weights: the storage of its gradients, and its trained weights."""
    sym = mx.sym
    x = sym.var("data", stype="csr")
    w, v = (sym.var(f"{name}_weight", shape=(6, width), stype="row_sparse") for name, width in [("w", 1), ("v", 2)])
    squares = sym.dot(sym.square(x), sym._internal._square_sum(v, axis=1, keepdims=True))
    pairs = 0.5 * (sym.sum(sym.square(sym.dot(x, v)), axis=1, keepdims=True) - squares)
    net = sym.LogisticRegressionOutput(sym.sparse.dot(x, w) + pairs, sym.var("softmax_label"))
    features = np.array([[1, 0, 2, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 3, 0, 1, 0, 0], [0, 1, 0, 0, 2, 0]])
    labels = np.array([[1], [0], [1], [0]])
    batches = mx.io.NDArrayIter(mx.nd.array(features).tostype("csr"), labels, 2, last_batch_handle="discard")
    module = mx.mod.Module(net)
    first = {"w_weight": TABLE[:, :1], "v_weight": TABLE / 2}
    module.fit(
        batches,
        eval_metric="mse",
        num_epoch=2,
        kvstore=None,
        optimizer="adam",
        optimizer_params=dict(DECAY),
        arg_params={name: mx.nd.array(x).tostype("row_sparse") for name, x in first.items()},
        sparse_row_id_fn=lambda batch: dict.fromkeys(first, batch.data[0].indices),
    )
    grads = net.simple_bind(mx.cpu(), data=(2, 6), softmax_label=(2, 1)).grad_dict
    return {name: [x.stype, grads[name].stype, x.asnumpy().tolist()] for name, x in module.get_params()[0].items()}


EXAMPLES = "1 0:0.5 2:1.25\n-2\n3 1:1 # a comment\n4:0.5 0:2\n5 qid:3 2:7\n"
LABELS = "1.0\n-2 0:0.125\n-3 2:1.25\n4 1:1.0 2:-1.25\n1 1:1\n"


def libsvm_epochs(mx, folder, with_labels):
    (folder / "examples").write_text(EXAMPLES)
    (folder / "labels").write_text(LABELS)
    labels = {"label_libsvm": str(folder / "labels"), "label_shape": (3,)} if with_labels else {}
    batches = mx.io.LibSVMIter(data_libsvm=str(folder / "examples"), data_shape=(3,), batch_size=2, **labels)
    found = [[[desc.name, list(desc.shape)] for desc in batches.provide_data + batches.provide_label]]
    for _ in range(2):
        for batch in batches:
            found.append([[x.stype, x.asnumpy().tolist()] for x in batch.data + batch.label] + [batch.pad])
        batches.reset()
    return found


def save_arrays(mx, path):
    arrays = {stype: mx.nd.array(A).tostype(stype) for stype in STYPES}
    arrays["half"] = mx.nd.array(B, dtype="float16").tostype("row_sparse")
    mx.nd.waitall()
    mx.nd.save(str(path), arrays)
