"""Ctrl-C, as a real signal. Delays are in CPU time of the one computing thread, which a busy machine cannot stretch."""

import pytest

from tests.faults.processes import linux_only, run

pytestmark = linux_only

INTERRUPTING = """
    import numpy
    from autodiff import autograd, gluon, nd, np

    def interrupt(work, after):
        "Send SIGINT once `work` has computed for `after` seconds, and give how much longer it went on."
        clock, sent = time.pthread_getcpuclockid(threading.get_ident()), []
        def press(due):
            while time.clock_gettime(clock) < due:
                time.sleep(0.002)
            sent.append(time.clock_gettime(clock))
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Thread(target=press, args=(time.thread_time() + after,)).start()
            while True:
                work()
        except KeyboardInterrupt:
            return time.thread_time() - sent[0]

    def untouched(*shape):
        "Zeros that cost neither time nor memory, since the system maps them only when they are written."
        return nd.from_numpy(numpy.zeros(shape, "float32"))
"""

# A function that is one long kernel, its long arguments, and the sum of its result for ones of shape (2, 2, 2, 2).
LONG_KERNELS = {
    "loop": ("lambda x, y: nd.tanh(x.reshape((-1, 1)) * y.reshape((1, -1))).sum()", [(400_000,)] * 2, 256 * 0.761594),
    "wide product": ("nd.dot", [(6000, 6000)] * 2, 128),
    "deep product": ("lambda x, y: nd.dot(x, y, transpose_b=True)", [(1152, 400_000), (192, 400_000)], 128),
    "convolution": (
        "lambda x, w: nd.Convolution(x, w, kernel=w.shape[2:], num_filter=len(w), no_bias=True)",
        [(1, 32, 400, 400), (192, 32, 41, 41)],
        32,
    ),
}


def assert_prompt(delays):
    assert sorted(delays)[-2] < 0.2, delays  # a virtual machine may stall once, on pages that it never touched


@pytest.mark.parametrize(
    ("kernel", "hybridized"),
    [("loop", True), ("wide product", False), ("deep product", True), ("convolution", False)],
)
def test_one_long_kernel_stops_within_a_fifth_of_a_second(kernel, hybridized):
    function, shapes, total = LONG_KERNELS[kernel]
    script = f"""
        block = gluon.nn.HybridLambda(lambda F, x, y: ({function})(x, y))
        block.hybridize({hybridized}, strict=True)
        inputs = [untouched(*shape) for shape in {shapes}]
        print(*[interrupt(lambda: block(*inputs), after) for after in (0.3, 0.2, 0.25)])
        print(block(*[nd.ones((2, 2, 2, 2))] * 2).sum().item())
    """
    *delays, result = map(float, run(INTERRUPTING, script, num_threads=1))
    assert_prompt(delays)
    assert result == pytest.approx(total, rel=1e-5)


def test_a_long_scatter_stops_within_a_fifth_of_a_second():
    script = """
        table, at = untouched(2**25), nd.random.randint(0, 2**25, 2**25)
        table.attach_grad()
        with autograd.record():
            total = nd.take(table, at).sum()
        print(*[interrupt(lambda: total.backward(retain_graph=True), after) for after in (0.2, 0.1, 0.15)])
    """
    assert_prompt([*map(float, run(INTERRUPTING, script, num_threads=1))])


def test_interrupted_training_leaves_whole_parameters_and_can_go_on():
    """Every step takes exactly 1 from every weight, so half an update, or half a gradient, would show."""
    script = """
        class Pair(gluon.HybridBlock):
            def __init__(self):
                super().__init__()
                self.a, self.b = (gluon.Parameter(name, shape=(512, 512), init="zeros") for name in "ab")

            def forward(self, x):
                return (x @ self.a.data()).sum() + (x @ self.b.data()).sum()

        net, x = Pair(), np.ones((8192, 512))
        net.initialize()
        net.hybridize(strict=True)
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})

        def gradients():
            with autograd.record():
                loss = net(x)
            net.zero_grad()
            loss.backward()

        def step():
            gradients()
            trainer.step(len(x))

        def level():
            (found,) = numpy.unique([net.a.data().asnumpy(), net.b.data().asnumpy()])
            assert found == int(found) and not autograd.is_recording()
            return found

        def many_updates():
            for parameter in (net.a, net.b):
                parameter.data()._leaf.fresh = True
            trainer.step(len(x))

        step()
        for turn in range(6):
            interrupt(step, 0.02 + 0.025 * turn)
            before = level()
            step()
            assert level() == before - 1
            interrupt(many_updates, 0.01)
            level()

        with autograd.record():
            loss = net(x)
        def backward():
            net.zero_grad()
            loss.backward(retain_graph=True)
        refused = 0
        for turn in range(3):
            interrupt(backward, 0.01)
            try:
                trainer.step(len(x))
            except mx.MXNetError:
                refused += 1
        print(refused > 0)
    """
    assert run(INTERRUPTING, script, num_threads=1) == ["True"]
