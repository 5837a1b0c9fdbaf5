"""Programs that run alike on MXNet and here. tools/record_training.py stores MXNet's answers to them.

Each table maps a name to a function of the `mx` module that returns numbers.
"""

from functools import partial

import numpy as np

SHAPES = [(3, 4), (5,)]

OPTIMIZERS_V1 = {
    "sgd": ("sgd", {}),
    "sgd_momentum": ("sgd", {"momentum": 0.9}),
    "nag": ("nag", {}),
    "nag_momentum": ("nag", {"momentum": 0.8}),
    "signum": ("signum", {"wd_lh": 0.02}),
    "signsgd": ("signum", {"momentum": 0.0}),
    "dcasgd": ("dcasgd", {"lamda": 2.0}),
    "adam": ("adam", {}),
    "adamax": ("adamax", {}),
    "nadam": ("nadam", {}),
    "adagrad": ("adagrad", {}),
    "adadelta": ("adadelta", {}),
    "rmsprop": ("rmsprop", {}),
    "rmsprop_centered": ("rmsprop", {"centered": True, "gamma1": 0.8, "gamma2": 0.7, "clip_weights": 1.0}),
    "ftrl": ("ftrl", {"lamda1": 0.3}),
    "ftml": ("ftml", {}),
    "lamb": ("lamb", {}),
    "lamb_bounded": ("lamb", {"lower_bound": 2.0, "upper_bound": 2.5, "bias_correction": False}),
    "lars": ("lars", {"eta": 0.5}),
    "lars_momentum": ("lars", {"eta": 0.5, "momentum": 0.9}),
    "lars_uncorrected": ("lars", {"eta": 0.5, "momentum": 0.9, "momentum_correction": False}),
    # MXNet's LBSGD reads its schedule one update late for the first weight only.
    "lbsgd": ("lbsgd", {"momentum": 0.9, "lr_scheduler": None}),
    "lbsgd_lars": ("lbsgd", {"warmup_strategy": "lars", "lr_scheduler": None}),
    "groupadagrad": ("groupadagrad", {"wd": 0.0}),
}
OPTIMIZERS_V2 = {
    # MXNet scales the decay by the bias correction, so test_optimizers.py checks the two together against the paper.
    "adamw": ("adamw", {"wd": 0.0}),
    "adamw_uncorrected": ("adamw", {"correct_bias": False}),
    "adabelief": ("adabelief", {}),
    "lans": ("lans", {}),
}


def trajectory(name, options, mx):
    """The weights after each of 20 steps, with decay, clipping, a schedule and multipliers."""
    # MXNet's Nadam advances its momentum schedule once for each weight, so only one weight can be compared.
    shapes = SHAPES[:1] if name in ("nadam", "groupadagrad") else SHAPES
    random = np.random.RandomState(0)
    params = []
    for number, shape in enumerate(shapes):
        param = mx.gluon.Parameter(f"p{number}_weight", shape=shape, lr_mult=1 - number / 2, wd_mult=1 + number)
        param.initialize()
        param.set_data(mx.nd.array(random.randn(*shape)))
        params.append(param)
    schedule = mx.lr_scheduler.FactorScheduler(6, 0.5, base_lr=0.01)
    common = {"learning_rate": 0.1, "wd": 0.05, "clip_gradient": 0.6, "lr_scheduler": schedule}
    trainer = mx.gluon.Trainer(params, name, {**common, **options})
    history = []
    for _ in range(20):
        with mx.autograd.record():
            weights = [param.data() for param in params]
            losses = [(weight + mx.nd.array(random.randn(*weight.shape))) * weight for weight in weights]
        mx.autograd.backward(losses)
        trainer.step(4)
        history.append(np.concatenate([param.data().asnumpy().ravel() for param in params]))
    return history


def defaults(name, mx):
    """A weight after three updates by an optimizer that was given no options."""
    updater, weight = mx.optimizer.get_updater(mx.optimizer.create(name)), mx.nd.array([[1, -2, 0.5]])
    for step in range(3):
        updater(0, mx.nd.array([[0.3, 1e-3, step - 1.5]]), weight)
    return weight.asnumpy() - [1, -2, 0.5]


WARMUP = {"warmup_steps": 4, "warmup_begin_lr": 0.02}
SCHEDULERS = {
    "factor": ("FactorScheduler", {"step": 3, "factor": 0.5, "stop_factor_lr": 0.01, **WARMUP}),
    "multi_factor": ("MultiFactorScheduler", {"step": [5, 9, 14], "factor": 0.3, "warmup_mode": "constant", **WARMUP}),
    "poly": ("PolyScheduler", {"max_update": 15, "pwr": 3, "final_lr": 0.01, **WARMUP}),
    "cosine": ("CosineScheduler", {"max_update": 15, "final_lr": 0.01, **WARMUP}),
}


def rates(name, options, mx):
    """A schedule's rates: alone, under an optimizer with no rate, and under one with its own."""
    alone, first, second = (getattr(mx.lr_scheduler, name)(base_lr=0.2, **options) for _ in range(3))
    mx.optimizer.SGD(lr_scheduler=first)
    mx.optimizer.SGD(lr_scheduler=second, learning_rate=0.5)
    return [[schedule(update) for update in range(20)] for schedule in (alone, first, second)]


INITIALIZERS = {
    "bilinear_even": (lambda init: init.Bilinear(), (2, 1, 4, 4)),
    "lstm_bias": (lambda init: init.LSTMBias(2.0), (8,)),
    "fused_lstm": (lambda init: init.FusedRNN(init.Constant(3), 2, 2, "lstm", True, 5.0), (272,)),
    "fused_gru": (lambda init: init.FusedRNN(init.One(), 2, 1, "gru"), (42,)),
}


def filled(make, shape, mx):
    array = mx.nd.zeros(shape)
    make(mx.init)(mx.init.InitDesc("layer_weight"), array)
    return array.asnumpy()


def table(prefix, function, cases):
    return {f"{prefix}/{key}": partial(function, *case) for key, case in cases.items()}


def bucket_graph(mx, length):
    """A recurrence of `length` steps over shared weights, with a running statistic."""
    state, data, weight = 0, mx.sym.var("data"), mx.sym.var("step_weight")
    for step in range(length):
        column = mx.sym.slice_axis(data, axis=1, begin=step, end=step + 1)
        state = mx.sym.tanh(mx.sym.FullyConnected(column, weight, num_hidden=3, no_bias=True) + state * 0.5)
    scores = mx.sym.FullyConnected(mx.sym.BatchNorm(state, fix_gamma=False), num_hidden=2, name="out")
    return mx.sym.SoftmaxOutput(scores, name="softmax"), ("data",), ("softmax_label",)


def bucket_batch(mx, length, seed=0):
    data = mx.nd.array(np.random.RandomState(seed).standard_normal((4, length)))
    shapes = {"provide_data": [("data", (4, length))], "provide_label": [("softmax_label", (4,))]}
    return mx.io.DataBatch([data], [mx.nd.array([0, 1, 1, 0])], 0, bucket_key=length, **shapes)


def bucketed(mx):
    module, outputs = mx.mod.BucketingModule(partial(bucket_graph, mx), 4), []
    module.bind([("data", (4, 4))], [("softmax_label", (4,))])
    module.init_params(mx.init.One())
    module.set_params({"step_weight": mx.nd.array([[0.5], [-1], [0.2]])}, {}, allow_missing=True)
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9, "wd": 0.1})
    for seed, length in enumerate([2, 4, 3, 2, 4, 1]):
        module.forward_backward(bucket_batch(mx, length, seed))
        module.update()
        outputs.append(module.get_outputs()[0].asnumpy())
    found = [part[name].asnumpy() for part in module.get_params() for name in sorted(part)]
    return np.concatenate([x.ravel() for x in outputs + found])


V1 = {
    "bucketed": bucketed,
    **table("trajectory", trajectory, OPTIMIZERS_V1),
    **table("defaults", defaults, {name: [name] for name, _ in OPTIMIZERS_V1.values()}),
    **table("rates", rates, SCHEDULERS),
    **table("filled", filled, INITIALIZERS),
}
V2 = {
    **table("trajectory", trajectory, OPTIMIZERS_V2),
    **table("defaults", defaults, {name: [name] for name, _ in OPTIMIZERS_V2.values()}),
}
