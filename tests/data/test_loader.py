import multiprocessing
import multiprocessing.pool
import os
import pickle
import random
import select
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import autodiff as mx
from autodiff.gluon import data
from tests.support import assert_close, compiled, values

NUMBERS = data.SimpleDataset(list(range(12)))
WORKERS = {"processes": {"num_workers": 2}, "threads": {"num_workers": 2, "thread_pool": True}, "none": {}}
each_kind = pytest.mark.parametrize("options", WORKERS.values(), ids=WORKERS)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, workers need a dataset that pickles")


@pytest.fixture(autouse=True)
def leaves_no_process():
    yield
    assert multiprocessing.active_children() == []


def flat(loader):
    return np.concatenate([batch.asnumpy() for batch in loader]).tolist()


def at_five(action):
    return NUMBERS.transform(lambda x: action() if x == 5 else x)


@each_kind
def test_order_is_kept_though_early_batches_are_slow(options):
    slow_start = NUMBERS.transform(lambda x: time.sleep(0.03 * (x == 0)) or x * x)
    loader = data.DataLoader(slow_start, 5, **options)
    assert flat(loader) == flat(loader) == [x * x for x in range(12)]


@each_kind
@pytest.mark.parametrize("numpy_on", [False, True])
def test_kinds_dtypes_and_shapes(options, numpy_on):
    columns = [mx.nd.array(values(5, 2)), mx.np.array(values(5, 1)), np.arange(5), values(5, 3, dtype="float64")]
    dataset = data.ArrayDataset(*columns)
    with mx.util.np_shape(numpy_on), mx.util.np_array(numpy_on):
        whole, by_sample = (next(iter(data.DataLoader(x, 4, **options))) for x in (dataset, dataset.take(5)))
    default = mx.np.ndarray if numpy_on else mx.nd.NDArray
    for batch in (whole, by_sample):
        assert [type(part) for part in batch] == [mx.nd.NDArray, mx.np.ndarray, default, default]
        for part, column in zip(batch, columns, strict=True):
            np.testing.assert_array_equal(part.asnumpy(), np.asarray(column)[:4], strict=True)


def test_random_transforms_follow_the_seeds_whatever_the_number_of_workers():
    noisy = NUMBERS.transform(lambda x: np.array([x, random.random(), np.random.rand(), mx.np.random.rand().item()]))

    def two_epochs(count):
        for seed in (random.seed, np.random.seed, mx.random.seed):
            seed(4)
        loader = data.DataLoader(noisy, 2, shuffle=True, num_workers=count)
        return flat(loader) + flat(loader)

    drawn = two_epochs(2)
    assert drawn == two_epochs(3)
    assert np.unique(np.array(drawn)[:, 1:]).size == 24 * 3


GLOBAL_GENERATOR = np.random.default_rng(0)


class Noisy(data.Dataset):
    """Generators in an attribute, deep in a long list, in a class and in a global."""

    shared = random.Random(0)

    def __init__(self):
        self.own = np.random.RandomState(0)
        self.deep = [None] * 2000 + [{"a": [[[[[(np.random.Generator(np.random.Philox(0)).random,)]]]]]}]

    def __len__(self):
        return 4

    def __getitem__(self, index):
        deep = self.deep[-1]["a"][0][0][0][0][0][0]
        return np.array([self.own.randn(), deep(), self.shared.random(), GLOBAL_GENERATOR.random()])


def two_noisy_epochs(count, transform=np.asarray):
    Noisy.shared.seed(0)
    GLOBAL_GENERATOR.bit_generator.state = np.random.PCG64(0).state
    loader = data.DataLoader(Noisy().transform(transform), 1, num_workers=count)
    return flat(loader) + flat(loader)


def test_a_datasets_own_generators_never_repeat_and_need_only_their_own_seeds():
    def jitter():
        enclosed = random.Random(1)
        return lambda x: np.append(x, enclosed.gauss(0, 1))

    drawn = two_noisy_epochs(2, jitter())
    assert drawn == two_noisy_epochs(3, jitter())
    assert np.unique(drawn).size == 8 * 5


def test_spawned_workers_reseed_the_generators_that_they_import(monkeypatch):
    monkeypatch.setattr(data.workers, "_START_METHOD", "spawn")
    assert np.unique(two_noisy_epochs(1)).size == 8 * 4


def test_a_generator_for_each_sample():
    noisy = data.SimpleDataset([random.Random(seed) for seed in range(100)]).transform(random.Random.random)
    loader = data.DataLoader(noisy, 10, num_workers=2)
    assert len({*flat(loader), *flat(loader)}) == 200


def test_a_generator_that_the_dataset_does_not_use_is_left_alone():
    before = GLOBAL_GENERATOR.bit_generator.state
    flat(data.DataLoader(NUMBERS.transform(lambda x: np.random.default_rng(x).random()), 6, num_workers=1))
    assert GLOBAL_GENERATOR.bit_generator.state == before


@each_kind
def test_dicts_are_batched_by_key(options):
    samples = [{"x": np.array([1, 2]), "y": (0, {"z": 5})}, {"y": (1, {"z": 6}), "x": np.array([3, 4])}]
    (batch,) = data.DataLoader(samples, 2, pin_memory=True, **options)
    assert (batch["x"].tolist(), batch["y"][1]["z"].tolist()) == ([[1, 2], [3, 4]], [5, 6])
    assert batch["x"].device == mx.cpu_pinned()


def test_shuffling_follows_our_seed_until_numpy_is_seeded():
    before, orders = np.random.get_bit_generator(), []
    np.random.set_bit_generator(np.random.MT19937())
    for seed in (1, 1, 2):
        mx.random.seed(seed)
        orders.append(list(data.RandomSampler(20)))
    np.random.set_bit_generator(before)
    assert orders[0] == orders[1] != orders[2]


def test_workers_compile_and_run_a_hybridized_transform():
    block = compiled(lambda x: x * 2 + 1)
    block(mx.nd.ones(2))
    dataset = data.SimpleDataset([mx.nd.ones(2), mx.nd.ones(3)]).transform(block)
    assert [batch.tolist() for batch in data.DataLoader(dataset, 1, num_workers=2)] == [[[3] * 2], [[3] * 3]]


def test_tasks_and_batches_larger_than_a_pipe():
    loader = data.DataLoader(data.ArrayDataset(np.arange(600_000)), 100_000, num_workers=1, prefetch=4)
    assert flat(loader) == list(range(600_000))


@each_kind
def test_an_exception_arrives_in_its_turn(options):
    batches = iter(data.DataLoader(at_five(lambda: {}["missing"]), 4, **options))
    assert next(batches).tolist() == [0, 1, 2, 3]
    with pytest.raises(KeyError, match="missing"):
        next(batches)


@each_kind
def test_stop_iteration_in_a_dataset_does_not_end_the_epoch_quietly(options):
    with pytest.raises(RuntimeError, match="StopIteration"):
        flat(data.DataLoader(at_five(lambda: next(iter(()))), 4, **options))


def raise_unpicklable():
    raise ValueError("locked", threading.Lock())


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by signal 9"),
        (raise_unpicklable, "(?s)raise_unpicklable.*ValueError.*locked"),
    ],
)
def test_a_worker_that_fails_is_reported(action, message):
    with pytest.raises(mx.MXNetError, match=message):
        flat(data.DataLoader(at_five(action), 2, num_workers=2))


@pytest.mark.parametrize("thread_pool", [False, True])
def test_timeout(thread_pool):
    released = threading.Event()
    with pytest.raises(mx.MXNetError, match=r"more than 0\.05 seconds"):
        flat(data.DataLoader(at_five(released.wait), 12, num_workers=1, timeout=0.05, thread_pool=thread_pool))
    released.set()


def test_workers_end_when_the_loop_is_left():
    loader = data.DataLoader(NUMBERS, 1, num_workers=2)
    for _ in zip(loader, loader, strict=True):
        assert len(multiprocessing.active_children()) == 4
        break


def test_a_script_needs_no_guard_and_its_workers_die_with_it(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import os\nfrom autodiff.gluon.data import DataLoader, SimpleDataset\n"
        "batches = iter(DataLoader(SimpleDataset(range(99)).transform(lambda x: -x), 2, num_workers=2))\n"
        "print(next(batches).tolist(), flush=True)\nos._exit(0)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, bufsize=0, env=environment()) as process:
        assert process.stdout.readline() == b"[0, -1]\n"
        # The workers hold the pipe too, so it closes only when they are gone.
        assert select.select([process.stdout], [], [], 30)[0]
        assert process.stdout.read() == b""


def environment():
    return os.environ | {"PYTHONPATH": os.path.dirname(mx.__path__[0])}


def test_group_pad_and_a_batch_sampler():
    samples = [([1, 2, 3], 0, "a"), ([], 1, "b"), ([4], 2, "c")]
    fields = data.batchify.Group(data.batchify.Pad(-1, round_to=2), data.batchify.Stack(), data.batchify.AsList())
    ((tokens, labels, words),) = data.DataLoader(samples, batch_sampler=[[2, 0, 1]], batchify_fn=fields)
    assert tokens.tolist() == [[4, -1, -1, -1], [1, 2, 3, -1], [-1] * 4]
    assert (tokens.dtype, labels.tolist(), words) == (np.int64, [2, 0, 1], ["c", "a", "b"])


def test_transforms_lazy_and_not():
    calls = []
    pairs = data.ArrayDataset([1, 2], "ab")
    eager = pairs.transform_first(lambda x: calls.append(x) or -x, lazy=False)
    assert list(eager) == list(eager) == [(-1, "a"), (-2, "b")]
    assert calls == [1, 2]
    assert pairs.transform(lambda count, word: count * word)[1] == "bb"


def test_gradients_pass_through_a_batch():
    x = mx.nd.ones((3, 2))
    x.attach_grad()
    with mx.autograd.record():
        next(iter(data.DataLoader(data.ArrayDataset(x), 2))).backward()
    assert_close(x.grad, [[1, 1], [1, 1], [0, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.DataLoader(NUMBERS), "batch_size"),
        (lambda: data.DataLoader(NUMBERS, 0), "positive"),
        (lambda: data.DataLoader(NUMBERS, 2, True, data.SequentialSampler(3)), "shuffle"),
        (lambda: data.DataLoader(NUMBERS, 2, batch_sampler=[[0]]), "leave out"),
        (lambda: data.DataLoader(NUMBERS, 2, last_batch="pad"), "'pad'"),
        (lambda: flat(data.DataLoader([[1], [1, 2]], 2)), "batchify.Pad"),
        (lambda: flat(data.DataLoader(["a", "b"], 2)), "AsList"),
        (lambda: flat(data.DataLoader([{"a": 1}, {"a": 1, "b": 2}], 2)), r"keys \['a'\], got \['a', 'b'\]"),
        (lambda: data.ArrayDataset([1], [1, 2]), r"\[1, 2\]"),
        (lambda: NUMBERS.shard(2, 2), "0 to 1"),
        (lambda: mx.gluon.utils.split_and_load(values(3), [mx.cpu(0), mx.cpu(1)]), "even_split=False"),
        (lambda: data.batchify.Pad(0.5)([[1, 2], [1]]), "val=0.5 does not fit int64"),
        (lambda: data.batchify.Pad(-1)([np.ones(2, "uint8")]), "val=-1 does not fit uint8"),
        (lambda: data.dataloader.default_batchify_fn([[np.ones(2), 1]]), "as a tuple"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


@pytest.mark.parametrize("prefetch", [0, 2, 9])
@pytest.mark.parametrize("dataset", [NUMBERS, None], ids=["shared", "held by the workers"])
def test_batches_from_a_pool_of_ones_own_keep_their_order(dataset, prefetch):
    def fetch(indexes, batchify_fn, dataset):
        batch = batchify_fn([NUMBERS[index] for index in indexes])
        return pickle.dumps(batch) if dataset is None else batch

    with multiprocessing.pool.ThreadPool(2) as pool:
        batches = data.dataloader._MultiWorkerIter(
            pool, sum, [[1, 2], [3, 4], [5]], worker_fn=fetch, prefetch=prefetch, dataset=dataset
        )
        assert (len(batches), list(batches)) == (3, [3, 7, 5])


def test_stack_takes_a_list_as_fields_and_the_default_as_a_row():
    samples = [[1, 2], [3, 4]]
    assert [field.tolist() for field in data.batchify.Stack()(samples)] == [[1, 3], [2, 4]]
    assert next(iter(data.DataLoader(samples, 2))).tolist() == samples
