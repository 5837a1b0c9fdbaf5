"""Memory, graphs, threads and the driver's failures."""

import concurrent.futures

import numpy as onp
import pytest

import autodiff as mx
from autodiff import np
from autodiff.backends.cuda import pool
from autodiff.backends.cuda.streams import Streams
from tests.distributed.launching import launch
from tests.faults.processes import linux_only, run
from tests.gpu.networks import build, train
from tests.support import assert_close, compiled, values

EMULATED = "from tests.gpu.emulator import install\nemulator = install()\n"
ATTEMPT = """
def attempt(device=mx.gpu()):
    try:
        mx.nd.ones(1, device)
    except mx.MXNetError as error:
        print(error)
"""


@pytest.fixture
def preamble(stand_ins):
    return EMULATED if stand_ins else ""


@pytest.mark.parametrize(
    "wait", [lambda x: mx.nd.waitall(), np.ndarray.wait_to_read, np.ndarray.asnumpy, np.ndarray.__dlpack__]
)
def test_work_is_queued_until_something_waits(wait, gpu, emulator):
    x = np.ones(3, ctx=gpu) + 1
    assert emulator.queued
    wait(x)
    assert not emulator.queued


def test_running_out_of_memory_is_an_error_that_the_process_survives(gpu):
    total = mx.context.gpu_memory_info(0)[1]
    with pytest.raises(MemoryError, match=r"np.zeros: gpu\(0\) is out of memory: .* is needed"):
        np.zeros(total, ctx=gpu)
    assert np.ones(5, ctx=gpu).sum() == 5


def test_idle_memory_makes_way_and_can_be_released(gpu, emulator, monkeypatch):
    gpu.empty_cache()
    free, total = mx.context.gpu_memory_info(0)
    monkeypatch.setattr(emulator, "capacity", total - free + 5 * 2**20)
    for megabytes in (4, 3, 4.5):
        np.array(onp.zeros(int(megabytes * 2**20), "uint8"), ctx=gpu)
    assert mx.context.gpu_memory_info(0)[0] < 2**20
    gpu.empty_cache()
    assert mx.context.gpu_memory_info(0)[0] >= 5 * 2**20


def test_the_pool_stays_bounded_as_sizes_change():
    blocks = pool.Pool(lambda size: size, lambda address: None)
    for size in range(2**29, 2**30, 2**23):
        assert blocks.reuse(size) is None
        blocks.grow(size)
        assert blocks.held <= 2**31
    assert all(size <= pool.block_size(size) <= size * 1.125 + 16 for size in [0, *range(1, 10**7, 997)])


def test_a_training_step_becomes_a_few_graphs_in_steady_memory(gpu, emulator):
    net = build("convnet", gpu)
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    x = np.array(values(8, 3, 12, 12), ctx=gpu)

    def step():
        with mx.autograd.record():
            y = net(x)
        y.backward()
        trainer.step(8)

    for _ in range(5):
        step()
    launches, graphs, held = emulator.launches, emulator.graph_launches, gpu._backend.pool.held
    step()
    assert (emulator.launches - launches, emulator.graph_launches - graphs, gpu._backend.pool.held) == (0, 3, held)
    (update,) = trainer.optimizer._plans.values()
    assert len(update.forward_table.steps) < 8 < len(net.collect_params())


def test_plain_launches_stand_in_when_capture_fails(gpu, emulator, monkeypatch):
    def losses():
        net = build("mlp", gpu)
        return train(net, "mlp", mx.gluon.Trainer(net.collect_params(), "sgd"), 5)

    def capture(*given, original=Streams.capture):
        verdicts.append(False)
        graph = original(*given)
        verdicts[-1] = True
        return graph

    expected, verdicts = losses(), []
    monkeypatch.setattr(emulator, "captures", False)
    monkeypatch.setattr(Streams, "capture", capture)  # graphs of eager calls, made earlier, may still be launched
    assert onp.array_equal(losses(), expected)
    assert verdicts and not any(verdicts)


def test_threads_share_a_block(gpu):
    block = compiled(lambda x: np.tanh(x @ x.T).sum(axis=0) @ x)
    inputs = [values(9, 12, seed=seed) for seed in range(4)]

    def predict(x):
        for _ in range(40):
            assert_close(block(np.array(x, ctx=gpu)), onp.tanh(x @ x.T).sum(0) @ x)

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(predict, inputs))


def test_the_profiler_times_kernels(gpu):
    block, x = compiled(lambda x: np.tanh(x @ x.T)), np.array(values(9, 12), ctx=gpu)
    with mx.profiler.Profile() as profile:
        block(x)
    assert "product 1 x [9, 12] @ [12, 9]" in str(profile.kernels)


def test_a_fork_is_refused_and_a_loader_still_works(preamble):
    script = """
        x = mx.nd.ones(2, mx.gpu())
        if not os.fork():
            print(mx.num_gpus())
            attempt()
            mx.nd.waitall()
            sys.stdout.flush()
            os._exit(0)
        os.wait()
        data = mx.gluon.data.SimpleDataset(range(4)).transform(lambda n: mx.nd.ones(1) * n)
        with mx.gpu():
            batches = mx.gluon.data.DataLoader(data, 2, num_workers=1)
            print(sum(batch.as_in_context(x.context).sum() for batch in batches).asscalar())
    """
    printed = " ".join(run(preamble, ATTEMPT, script))
    assert printed.startswith("0 ") and "forked" in printed and printed.endswith("6.0")


@pytest.mark.parametrize(
    ("setting", "count", "message"),
    [
        ("emulator.devices = 0", 0, "finds no GPU"),
        ("emulator.version = 12080", 0, "supports CUDA 12.8, and autodiff needs 13.0"),
        ("mx.backends.cuda.driver._LIBDEVICE = 'absent'", 0, 'pip install ".[cuda]"'),
        ("emulator.capability = 61", 2, "compute capability 6.1"),
        ("emulator.product_error = 0.001", 2, "fails its self-test, since a matrix product differs"),
    ],
)
def test_a_gpu_that_cannot_be_used_says_why(setting, count, message, emulator):
    printed = " ".join(run(EMULATED, ATTEMPT, setting, "print(mx.num_gpus()); attempt(); attempt(); print(train())"))
    assert printed.startswith(f"{count} ") and printed.count("gpu(0) cannot be used") == printed.count(message) == 2


def test_a_gpu_that_is_not_there_is_named(gpu):
    with pytest.raises(mx.MXNetError, match=rf"gpu\(99\) cannot be used: the number of GPUs is {mx.num_gpus()}"):
        np.ones(1, ctx=mx.gpu(99))


def test_each_rank_trains_on_a_gpu(preamble, tmp_path):
    script = """
import numpy, autodiff as mx
from autodiff.gluon import nn

def trained(device):
    store, net = mx.kv.create("dist_sync"), nn.HybridSequential()
    mx.random.seed(store.rank)
    net.add(nn.Dense(4, use_bias=False), nn.SyncBatchNorm(), nn.Dense(1, "tanh"))
    net.initialize(ctx=device)
    net.hybridize(strict=True)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", kvstore=store)
    for _ in range(3):
        with mx.autograd.record():
            loss = (net(mx.nd.random.uniform(shape=(6, 3), ctx=device)) - 1) ** 2
        loss.backward()
        trainer.step(12)
    return numpy.concatenate([x.data().asnumpy().ravel() for x in net.collect_params().values()])

rank = mx.kv.create("dist_sync").rank
numpy.testing.assert_allclose(trained(mx.gpu(rank % mx.num_gpus())), trained(mx.cpu()), rtol=1e-4, atol=1e-6)
print("agreed")
"""
    status, output = launch(2, "-c", preamble + script, cwd=tmp_path)
    assert status == 0 and output.count("agreed") == 2, output


@linux_only
def test_ctrl_c_is_never_lost_and_leaks_nothing(preamble):
    code = """
import gc, random
def interrupt(*_):
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
x, backend = mx.np.ones(256, ctx=mx.gpu()), mx.gpu()._backend
(x + 1).wait_to_read()
mx.gpu().empty_cache()
held = backend.pool.held
for _ in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            x + 1
        time.sleep(0.1)
        sys.exit("an interrupt was lost")
    except KeyboardInterrupt:
        pass
gc.collect()
mx.gpu().empty_cache()
print(backend.pool.held - held, int(backend.api.cuCtxGetCurrent()[1]), (x + 1).sum())
"""
    assert run(preamble, code) == ["0", "0", "512.0"]


@pytest.mark.parametrize("size", [1, 8192, 8193, 50_001])
def test_a_fill_of_64_bits(size, gpu):
    x = np.zeros(size + 2, dtype="float64", ctx=gpu)
    x[1:-1] = 1.5
    assert x.tolist() == [0] + [1.5] * size + [0]
