"""Checks that every rank of a job runs, in order. Expected values come from one process that has the whole batch."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, gluon
from autodiff.gluon import nn
from autodiff.gluon.contrib.estimator import CheckpointHandler, EarlyStoppingHandler, Estimator

RANK, SIZE = int(os.environ.get("PMI_RANK", 0)), int(os.environ.get("PMI_SIZE", 1))
CHECKS = []
check = CHECKS.append

_draw = np.random.default_rng(0)
X, Y = _draw.normal(size=(12, 5)).astype("float32"), _draw.normal(size=(12, 2)).astype("float32")
IMAGES = (_draw.normal(size=(12, 3, 4, 4)) + np.arange(12).reshape(-1, 1, 1, 1)).astype("float32")
_edges = [0, *[1 + 4 * rank for rank in range(SIZE - 1)], 12]
OWN, ALL = slice(_edges[RANK], _edges[RANK + 1]), slice(None)  # unequal batches, and rank 0 has one sample


def gathered(value):
    from mpi4py import MPI

    return MPI.COMM_WORLD.allgather(value)


def values_of(net):
    return [copy.asnumpy() for parameter in net.collect_params().values() for copy in parameter.list_data()]


def assert_identical_on_all_ranks(arrays):
    assert len(set(gathered(b"".join(x.tobytes() for x in arrays)))) == 1


def assert_close(actual, expected, tolerance=1e-5):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def sequence(*layers, seed=RANK, **options):
    mx.random.seed(seed)
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(mx.init.Xavier(), **options)
    return net


def mlp(**options):
    return sequence(nn.Dense(7, "tanh", in_units=5), nn.Dense(2), **options)  # the second weight is deferred


def trainer_of(net, kvstore="dist_sync", optimizer="sgd", **options):
    return gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.1} | options, kvstore=kvstore)


def backward(net, rows, inputs=X, **options):
    with autograd.record():
        loss = gluon.loss.L2Loss()(net(mx.nd.array(inputs[rows], **options)), mx.nd.array(Y[rows], **options))
    loss.backward()


def matches_one_process(step, make=mlp, tolerance=1e-5, **options):
    results = []
    for kvstore, rows, seed in (("dist_sync", OWN, RANK), ("local", ALL, 0)):
        net = make(seed=seed)
        trainer = trainer_of(net, kvstore, momentum=0.5, **options)
        for _ in range(3):
            step(net, trainer, rows)
        results.append(values_of(net))
    assert_identical_on_all_ranks(results[0])
    assert_close(*results, tolerance)


def plain_step(net, trainer, rows):
    backward(net, rows)
    trainer.step(12)


@check
def whole_steps_under_jit():
    def step(net, trainer, x, y):
        with autograd.record():
            loss = gluon.loss.L2Loss()(net(x), y)
        loss.backward()
        trainer.step(12)

    whole = mx.jit(step, strict=True)
    matches_one_process(lambda net, trainer, rows: whole(net, trainer, mx.nd.array(X[rows]), mx.nd.array(Y[rows])))


@check
def store():
    for name in ("dist_sync", "dist_device_sync", "horovod"):
        kv = mx.kv.create(name)
        assert (kv.type, kv.rank, kv.num_workers) == (name, RANK, SIZE)
    out, triangle = [mx.nd.zeros(2), mx.nd.zeros(2, dtype="int64")], SIZE * (SIZE + 1) // 2
    kv.broadcast([3, "a"], [out[0] + RANK + 7, out[1] + RANK + 2**60 + 1], out)
    assert [x.tolist() for x in out] == [[7, 7], [2**60 + 1] * 2]
    kv.push(3, [mx.nd.full(2, RANK + 1, ctx=mx.cpu(number)) for number in range(2)])
    kv.pull(3, out[0])
    assert out[0].tolist() == [2 * triangle] * 2
    kv.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    kv.pushpull(3, mx.nd.full(2, RANK + 1), out[0])
    assert out[0].tolist() == [1.5 * triangle] * 2
    kv.barrier()


@check
def buckets():
    """Arrays that are split, that go by themselves, that overflow a shared bucket, and that are empty."""
    sizes = [(2**20 + 5, "float32"), (70_000, "float16"), (0, "float32"), (3, "float64"), *[(60_000, "float32")] * 19]
    units = [(np.arange(size) % 97 + at).astype(dtype) for at, (size, dtype) in enumerate(sizes)]
    arrays = [mx.np.array(x * (RANK + 1), dtype=x.dtype) for x in units]
    mx.kv.create("horovod").pushpull(list(range(len(arrays))), arrays)
    for array, unit in zip(arrays, units, strict=True):
        np.testing.assert_array_equal(array.asnumpy(), unit * (SIZE * (SIZE + 1) // 2))


@check
def eager_and_hybridized_training():
    def hybridized(seed):
        net = mlp(seed=seed)
        net.hybridize(strict=True)
        return net

    matches_one_process(plain_step)
    matches_one_process(plain_step, hybridized)


@check
def half_precision():
    def half(seed):
        net = mlp(seed=seed)
        net.cast("float16")
        return net

    def step(net, trainer, rows):
        backward(net, rows, dtype="float16")
        trainer.step(12)

    matches_one_process(step, half, 4e-3, multi_precision=True)


@check
def accumulated_and_frozen_gradients():
    def step(net, trainer, rows):
        net.collect_params().setattr("grad_req", "add")
        net[0].bias.grad_req = "null"
        backward(net, rows)
        plain_step(net, trainer, rows)
        net[0].weight.zero_grad()  # the others go on accumulating

    matches_one_process(step)


@check
def clipping_between_the_halves_of_a_step():
    for finish in ("update", "step"):

        def step(net, trainer, rows, finish=finish):
            backward(net, rows)
            trainer.allreduce_grads()
            gluon.utils.clip_global_norm([x.grad() for x in net.collect_params().values()], 5)
            getattr(trainer, finish)(12)

        matches_one_process(step)


@check
def several_devices_on_each_rank():
    devices = [mx.cpu(0), mx.cpu(1)]

    def step(net, trainer, rows):
        for device, part in zip(devices, np.array_split(np.arange(12)[rows], 2), strict=True):
            if len(part):
                backward(net, part, ctx=device)
        trainer.step(12)

    matches_one_process(step, lambda seed: mlp(seed=seed, ctx=devices))


@check
def parameters_that_only_some_ranks_reach():
    def experts(seed):
        return sequence(*[nn.Dense(2, in_units=5) for _ in range(3)], seed=seed)

    def step(net, trainer, rows):
        turn = trainer.optimizer.num_update  # the first sample changes its expert, and the third has none
        with autograd.record():
            losses = [(net[(bool(at) + turn) % 2](mx.nd.array(X[[at]])) ** 2).sum() for at in range(12)[rows]]
        autograd.backward(losses)
        trainer.step(12, ignore_stale_grad=True)

    matches_one_process(step, experts)


@check
def values_that_rank_0_alone_has():
    net = mlp()
    if RANK == 0:
        nn.Dense(1)  # which shifts the automatic names of later models
        net(mx.nd.array(X))
    expected = gathered(RANK == 0 and values_of(net))[0]
    trainer_of(net)
    assert_close(values_of(net), expected, 0)


@check
def running_statistics_noise_and_stray_writes_leave_ranks_identical():
    net = sequence(nn.Dense(4), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(2))
    trainer = trainer_of(net, optimizer="sgld")
    for hybridize in (False, True, True):
        net.hybridize(hybridize, strict=True)
        plain_step(net, trainer, OWN)
        assert_identical_on_all_ranks(values_of(net))
        net[0].bias.set_data(mx.nd.full(4, RANK))
    assert len(set(gathered(mx.random.uniform().item()))) == SIZE


def standardised(x, axes):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@check
def sync_batch_norm_forward():
    wide = np.tile(IMAGES, 128)  # large enough that, by size alone, only some ranks would compile it
    for array, axis, images in ((mx.nd.array, 1, wide), (mx.np.array, -1, IMAGES)):
        net, x = sequence(nn.SyncBatchNorm(num_devices=SIZE, axis=axis)), array(images[OWN])
        over = (0, 2, 3) if axis == 1 else (0, 1, 2)
        x.attach_grad()
        with autograd.record():
            y = net(x)
        y.backward()
        statistics = [0.1 * images.mean(over, float), 0.9 + 0.1 * images.var(over, float)]
        assert_close([y.asnumpy(), *values_of(net)[2:]], [standardised(images, over)[OWN], *statistics])
        assert_close([x.grad.asnumpy()], [0])
        if RANK == 0:
            net(x)  # prediction involves no other rank


class Branches(nn.HybridBlock):
    def __init__(self, norm):
        super().__init__()
        self.conv, self.left, self.right, self.out = nn.Conv2D(3, 1), norm(), norm(), nn.Dense(2)

    def forward(self, x):
        left = self.left(self.conv(x))
        return self.out(left.tanh() + self.right(x)), left


@check
def sync_batch_norm_training():
    def step(net, trainer, rows):
        if rows is OWN and trainer.optimizer.num_update == 2:  # some ranks meet a new batch size
            rows = [rows, slice(1, 3), slice(3, 12)][RANK] if SIZE == 3 else rows
        backward(lambda x: net(x)[0], rows, IMAGES)
        trainer.step(12)

    for hybridize in (False, True):
        norms = iter([nn.SyncBatchNorm, nn.BatchNorm])

        def make(seed, hybridize=hybridize, norms=norms):
            net = sequence(Branches(next(norms)), seed=seed)
            net.hybridize(hybridize, strict=True)
            return net

        matches_one_process(step, make)


@check
def metrics():
    labels, scores = (Y[:, 0] > 0) * 1.0, 1 / (1 + np.exp(-X[:, :2]))
    makers = [
        lambda: gluon.metric.create(["acc", "f1", "mcc", "pcc", "ce", "loss"]),
        lambda: mx.metric.create([mx.metric.F1(average="micro"), "acc"]),
    ]
    for make in makers:
        own, whole = make(), make()
        whole.update(mx.nd.array(labels[1:]), mx.nd.array(scores[1:]))
        if RANK:  # rank 0 sees nothing
            own.update(mx.nd.array(labels[OWN]), mx.nd.array(scores[OWN]))
        for _ in range(2):
            assert_close(own.sum_over_ranks().get()[1], whole.get()[1], 1e-12)
    assert_close(own.sum_over_ranks().get_global()[1], whole.get_global()[1], 1e-12)
    correlation = gluon.metric.PearsonCorrelation()
    correlation.update(X[OWN, 0], X[OWN, 1])
    assert_close([correlation.sum_over_ranks().get()[1]], [np.corrcoef(X[:, 0], X[:, 1])[0, 1]], 1e-12)


@check
def shards():
    shares = gathered(list(gluon.data.ShardSampler(11)))
    assert [len(share) for share in shares] == [11 // SIZE] * SIZE
    assert len(set().union(*shares)) == 11 // SIZE * SIZE


@check
def resuming():
    path = Path(f"run-{RANK}.checkpoint")  # only rank 0's is written, or read

    def run(seed, stop_after=None):
        random.seed(seed + RANK), np.random.seed(seed + RANK)
        net = sequence(nn.Dense(6), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(2), seed=seed + RANK)
        trainer = trainer_of(net, optimizer="adam", lr_scheduler=mx.lr_scheduler.FactorScheduler(2, 0.5))
        sampler = gluon.data.ShardSampler(12)
        try:
            start = trainer.load_checkpoint(path)
        except FileNotFoundError:
            start = {"epoch": 0, "skip": 0}
        sampler.set_epoch(**start)
        for epoch in range(start["epoch"], 3):
            for rows in gluon.data.BatchSampler(sampler, 2):
                backward(net, rows, X * random.random() + np.random.rand())
                trainer.step(2 * SIZE)
                if epoch == stop_after:
                    return trainer.save_checkpoint(path, epoch=epoch, skip=2)
        return values_of(net)

    unbroken = run(10)
    run(10, stop_after=1)
    assert path.exists() == (RANK == 0)
    assert_close(run(20), unbroken, 0)


def estimator_of(net, kvstore="dist_sync"):
    estimator = Estimator(net, gluon.loss.L2Loss(), trainer=trainer_of(net, kvstore, momentum=0.5))
    estimator.logger.setLevel("WARNING")
    return estimator


@check
def estimator_steps_and_stops_by_all_samples():
    results = []
    for kvstore, rows, seed in (("dist_sync", OWN, RANK), ("local", ALL, 0)):
        estimator = estimator_of(mlp(seed=seed), kvstore)
        stopping = EarlyStoppingHandler(estimator.train_metrics[0], min_delta=0.05)
        history = estimator.fit([(X[rows], Y[rows])], epochs=30, event_handlers=[stopping])
        assert 1 < len(history) < 30
        results.append([len(history), stopping.best, *values_of(estimator.net)])
    assert_close(*results)


@check
def estimator_resumes():
    def run(folder, epochs, seed):
        estimator = estimator_of(sequence(nn.Dense(6), nn.Dropout(0.3), nn.Dense(2), seed=seed + RANK))
        handler = CheckpointHandler(folder, resume_from_checkpoint=True)
        estimator.fit([(X[OWN], Y[OWN])], epochs=epochs, event_handlers=[handler])
        return values_of(estimator.net)

    unbroken = run(f"unbroken-{RANK}", 3, 10)
    assert bool(os.listdir(f"unbroken-{RANK}")) == (RANK == 0)
    with pytest.raises(mx.MXNetError, match="rank 1 has no checkpoint"):
        run(f"unbroken-{RANK}", 4, 10)
    run("broken", 1, 10)
    assert_close(run("broken", 3, 20), unbroken, 0)


@check
def module():
    results = []
    for kvstore, rows, seed in (("dist_sync", OWN, RANK), ("local", ALL, 0)):
        mx.random.seed(seed)
        hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
        model = mx.mod.Module(mx.sym.LinearRegressionOutput(hidden, name="softmax"))
        model.fit(mx.io.NDArrayIter(X[rows], Y[rows], len(X[rows])), None, "mse", kvstore=kvstore, num_epoch=3)
        results.append([x.asnumpy() for x in model.get_params()[0].values()])
    assert_identical_on_all_ranks(results[0])
    assert_close(*results, 1e-6)


@check
def disagreements_raise_on_every_rank():
    def refused(message):
        return pytest.raises(mx.MXNetError, match=message)

    last, kv = RANK == SIZE - 1, mx.kv.create("dist_sync")
    with refused(r"rank 0 has parameter .* \(2, 5\).* \(3, 5\)"):
        trainer_of(sequence(nn.Dense(2 + last, in_units=5)))
    with refused("2 parameters, but rank . has 4"):
        trainer_of(sequence(*[nn.Dense(2) for _ in range(1 + last)]))
    net = mlp()
    deferred = sequence(nn.Dense(2))
    trainer_of(deferred)
    with refused(r"initialises a parameter.*\(2, 5\).*\(2, 4\)"):
        deferred(mx.nd.ones((1, 5 - last)))
    trainer = trainer_of(net)
    backward(net, OWN)
    with refused("allreduce_grads before update"):
        trainer.update(12)
    with refused("rank 0 sums gradients, but rank . waits at a barrier"):
        kv.barrier() if last else trainer.step(12)
    with refused("all ranks together"):
        trainer.step(12 + last)
    for name, value, message in [
        ("momentum", 0.5, "momentum=0.0, but rank . has momentum=0.5"),
        ("clip_gradient", 1, "clip_gradient=None, but rank . has clip_gradient=1.0"),
        ("lr_mult", 2, r"lr_mult and wd_mult of .*weight': \(2.0, 1.0\)"),
    ]:
        trainer = trainer_of(net)
        if last:
            setattr(net[0].weight if name == "lr_mult" else trainer.optimizer, name, value)
        backward(net, OWN)
        with refused(message):
            trainer.step(12)
    with refused("key 0 .* key 1 "):
        kv.init(int(last), mx.nd.ones(2))
    with refused("is empty"), autograd.record():
        sequence(nn.SyncBatchNorm())(mx.np.ones((0, 2)))
    with pytest.raises(FileNotFoundError):
        trainer.save_checkpoint("no/such/folder")


@check
def row_sparse_gradients_move_the_rows_of_every_rank():
    table = nn.Embedding(SIZE + 2, 1, sparse_grad=True)
    table.initialize(mx.init.One())
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 1, "wd": 0.5}, kvstore="dist_sync")
    with autograd.record():
        loss = table(mx.nd.array([RANK, SIZE])) * mx.nd.array([[RANK], [1]])
    loss.backward()
    trainer.step(1)
    expected = [0.5 - rank for rank in range(SIZE + 1)] + [1]
    assert table.weight.data().asnumpy().ravel().tolist() == expected

    kv, rows = mx.kv.create("dist_sync"), mx.nd.zeros((SIZE + 2, 1), stype="row_sparse")
    kv.init("table", rows)
    kv.push("table", mx.nd.sparse.row_sparse_array(([[RANK + 1]], [RANK]), rows.shape))
    kv.row_sparse_pull("table", rows, row_ids=mx.nd.array([0, SIZE - 1]))
    assert rows.data.tolist() == [[1], [SIZE]]


if __name__ == "__main__":
    for each in CHECKS:
        each()
        if gathered(None) and RANK == 0:
            print(f"passed {each.__name__}.", flush=True)
