"""Networks train on a GPU as they do on the CPU."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, np
from autodiff.gluon import nn
from autodiff.optimizer.fused import RuleOptimizer
from tests.gpu.networks import LABELS, NETWORKS, build, train, trained
from tests.support import assert_close, refuses, values

OPTIMIZERS = [
    name for name, kind in vars(mx.optimizer).items() if type(kind) is type and RuleOptimizer in kind.__mro__[1:]
]


def assert_alike(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        onp.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_training_matches_the_cpu_and_repeats(name, hybridize, gpu, twice):
    options = {"learning_rate": 0.05, "momentum": 0.9}
    expected = trained(name, mx.cpu(), hybridize, **options)
    assert_alike(twice(lambda: trained(name, gpu, hybridize, **options)), expected)
    assert expected[0][-1] < expected[0][0]


@pytest.mark.parametrize("optimizer", sorted(set(OPTIMIZERS) - {"GroupAdaGrad"}))  # which refuses biases
def test_every_optimizer(optimizer, gpu):
    assert_alike(*[trained("mlp", device, optimizer=optimizer, steps=2) for device in (gpu, mx.cpu())])


def test_clipping(gpu):
    assert_alike(*[trained("mlp", device, clip=0.5) for device in (gpu, mx.cpu())])


def test_a_batch_is_shared_between_a_gpu_and_the_cpu(gpu):
    assert_alike(trained("lstm", [gpu, mx.cpu()]), trained("lstm", mx.cpu()))


def test_a_batch_is_shared_between_two_gpus(gpu, other_gpu):
    assert_alike(trained("transformer", [gpu, other_gpu]), trained("transformer", mx.cpu()))


def test_layers_on_different_devices_share_a_trainer(gpu):
    def run(device):
        mx.random.seed(0)
        first, second = nn.Dense(5, in_units=3), nn.Dense(2, in_units=5)
        first.initialize()
        second.initialize(ctx=device)
        parameters = [*first.collect_params().values(), *second.collect_params().values()]
        trainer = gluon.Trainer(parameters, "adam")
        for _ in range(3):
            with autograd.record():
                loss = second(first(np.array(values(4, 3))).to_device(device)) ** 2
            loss.backward()
            trainer.step(4)
        return [x.data().asnumpy() for x in parameters]

    assert_alike(run(gpu), run(mx.cpu()))


@pytest.mark.parametrize("first_on_gpu", [False, True])
def test_training_resumes_on_another_device(first_on_gpu, gpu, tmp_path):
    expected, found = trained("mlp", mx.cpu(), optimizer="adam", steps=4)[0], []
    for device in [gpu, mx.cpu()] if first_on_gpu else [mx.cpu(), gpu]:
        net = build("mlp", device)
        trainer = gluon.Trainer(net.collect_params(), "adam")
        if found:
            trainer.load_checkpoint(tmp_path / "checkpoint")
        found += [*train(net, "mlp", trainer, 2)]
        trainer.save_checkpoint(tmp_path / "checkpoint")
        assert net[0].weight.data().device is device
    assert_alike([found], [expected])


def test_a_model_moves_and_exports(gpu, tmp_path):
    net, x = build("convnet", mx.cpu()), np.array(NETWORKS["convnet"][1])
    expected = net(x)
    net.reset_ctx(gpu)
    assert_close(net(x.to_device(gpu)), expected)
    with refuses(ValueError, r"gpu\(0\).*cpu\(0\)|cpu\(0\).*gpu\(0\)"):
        net(x)
    graph, parameters = net.export(str(tmp_path / "net"))
    for device in (gpu, mx.cpu()):
        assert_close(gluon.SymbolBlock.imports(graph, ["data"], parameters, device)(x.to_device(device)), expected)


def test_prediction_sees_new_weights(gpu):
    net, x = build("convnet", gpu), np.array(NETWORKS["convnet"][1], ctx=gpu)
    for _ in range(4):
        net(x)
    net[0].weight.data()[...] *= 2
    compiled = net(x)
    net.hybridize(False)
    assert_close(compiled, net(x))


def test_explain_names_host_steps(gpu):
    explanation = nn.HybridLambda(lambda x: np.sort(x @ x.T) * 2).explain(np.array(values(5, 3), ctx=gpu))
    assert [row[1] for row in explanation.host_steps.rows] == ["sort"]
    assert [row[1].split()[0] for row in explanation.kernels.rows] == ["product", "loop"]


def test_a_loader_gathers_batches_on_the_gpu(gpu):
    data = values(10, 3)
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(np.array(data, ctx=gpu), data), 4)
    for at, (there, here) in enumerate(loader):
        assert (there.device, here.device) == (gpu, mx.cpu())
        assert_close(there, data[4 * at : 4 * at + 4])


def test_a_module_trains_as_on_the_cpu(gpu):
    def fitted(device):
        mx.random.seed(0)
        scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="scores")
        module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"), context=device)
        module.fit(mx.io.NDArrayIter(values(8, 5), LABELS, 4), num_epoch=3)
        return [x.asnumpy() for x in module.get_params()[0].values()]

    assert_alike(fitted(gpu), fitted(mx.cpu()))


def test_a_store_updates_where_its_value_lies(gpu):
    store, pulled = mx.kv.create("device"), mx.nd.zeros(3, gpu)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.25))
    store.init("w", mx.nd.ones(3))
    store.pushpull("w", [mx.nd.ones(3, gpu), mx.nd.ones(3)], pulled)
    assert pulled.asnumpy().tolist() == [0.5] * 3


def test_the_checks_of_models_and_the_export_to_onnx_work(gpu, tmp_path):
    net, x = build("mlp", gpu, hybridize=False), np.array(NETWORKS["mlp"][1], ctx=gpu)
    assert mx.testing.check_hybridize(net, x) and mx.testing.check_gradients(net, x)
    pytest.importorskip("onnx")
    runtime = pytest.importorskip("onnxruntime")
    mx.onnx.export(net, tmp_path / "net.onnx", x)
    session = runtime.InferenceSession(tmp_path / "net.onnx")
    assert_close(session.run(None, {session.get_inputs()[0].name: x.asnumpy()})[0], net(x))


class Counting(mx.optimizer.Optimizer):
    """Keeps a mean beside the weight, and a counter on the CPU."""

    def create_state(self, index, weight):
        return {"mean": mx.nd.zeros(weight.shape, weight.context), "steps": mx.nd.zeros(1)}

    def update(self, index, weight, grad, state):
        state["steps"] += 1
        state["mean"] += grad
        weight -= state["mean"]


def test_a_users_state_follows_its_weight_and_resumes(gpu):
    updater = mx.optimizer.get_updater(Counting())
    weight = mx.nd.zeros(2, gpu)
    for _ in range(2):
        updater(0, mx.nd.ones(2, gpu), weight)
    assert updater.states[0]["steps"].context == mx.cpu()
    updater.set_states(updater.get_states())
    updater(0, mx.nd.ones(2, gpu), weight)
    weight = weight.as_in_context(mx.cpu())
    updater(0, mx.nd.ones(2), weight)
    assert (weight.tolist(), updater.states[0]["steps"].item()) == ([-10, -10], 4)


def test_clipping_views_that_overlap(gpu):
    def clipped(device):
        whole = mx.nd.array(values(16), ctx=device)
        gluon.utils.clip_global_norm([whole[:12], whole[4:]], 1)
        return whole.asnumpy()

    assert_close(clipped(gpu), clipped(mx.cpu()))


def test_results_made_from_numbers_or_by_threads_lie_on_the_gpu(gpu):
    ends = np.array([0, 2], ctx=gpu)
    assert np.linspace(ends[0], ends[1], 3).device == np.logspace(ends[0], ends[1], 3).device == gpu
    with gpu:
        loader = gluon.data.DataLoader(values(4, 2), 2, num_workers=1, thread_pool=True)
        assert [batch.device for batch in loader] == [gpu, gpu]


def test_averages_follow_their_parameters(gpu):
    weight = mx.gluon.Parameter("weight", shape=2, init="ones")
    weight.initialize()
    ema = mx.gluon.utils.EMA({"weight": weight}, decay=0.5)
    ema.update()
    weight.reset_ctx(gpu)
    weight.set_data(np.zeros(2))
    ema.update()
    assert (ema.averages["weight"].device, ema.averages["weight"].tolist()) == (gpu, [0.5, 0.5])


@pytest.mark.parametrize("convert", [mx.amp.convert_hybrid_block, mx.contrib.quantization.quantize_net])
def test_a_converted_network_stays_on_its_device(convert, gpu):
    net = mx.gluon.nn.Dense(4)
    net.initialize(ctx=gpu)
    net.hybridize()
    x = np.array(values(3, 8), device=gpu)
    expected = net(x).asnumpy()
    assert_close(convert(net)(x).astype("float32").asnumpy(), expected, 3e-2)
