"""Cells of `mx.rnn`, chains of modules and the Monitor, whose answers tools/record_training.py records."""

import importlib

import numpy as np


def stack(mx, *cells):
    stacked = mx.rnn.SequentialRNNCell()
    for cell in cells:
        stacked.add(cell)
    return stacked


CELLS = {
    "rnn": lambda mx: mx.rnn.RNNCell(3, "relu"),
    "lstm": lambda mx: mx.rnn.LSTMCell(3),
    "gru": lambda mx: mx.rnn.GRUCell(3),
    "fused": lambda mx: mx.rnn.FusedRNNCell(3, 2, bidirectional=True, get_next_state=True),
    "unfused": lambda mx: mx.rnn.FusedRNNCell(3, 2, "gru", bidirectional=True, dropout=0.5).unfuse(),
    "modified": lambda mx: stack(
        mx, mx.rnn.ResidualCell(mx.rnn.GRUCell(4)), mx.rnn.DropoutCell(0.5), mx.rnn.ZoneoutCell(mx.rnn.RNNCell(2), 0.5)
    ),
    "conv_rnn": lambda mx: mx.rnn.ConvRNNCell((2, 1, 4, 4), 2, i2h_stride=(2, 2)),
    "conv_lstm": lambda mx: mx.rnn.ConvLSTMCell((2, 1, 4, 4), 2, h2h_dilate=(2, 1)),
    "conv_gru": lambda mx: mx.rnn.ConvGRUCell((2, 1, 4, 4), 2, activation="tanh"),
}


def filled(name, shape):
    return np.sin(np.arange(np.prod(shape)) + sum(name.encode())).reshape(shape) / 2


def unrolled(mx, name, layout, merge):
    cell = CELLS[name](mx)
    with mx.name.NameManager():
        outputs, states = cell.unroll(3, mx.sym.var("data"), layout=layout, merge_outputs=merge)
    states = [part for state in states for part in (state if isinstance(state, list) else [state])]
    graph = mx.sym.Group((outputs if isinstance(outputs, list) else [outputs]) + states)
    shape = ((2, 3) if layout == "NTC" else (3, 2)) + ((1, 4, 4) if name.startswith("conv") else (4,))
    executor = graph.simple_bind(mx.cpu(), grad_req="null", data=shape)
    for key, array in executor.arg_dict.items():
        array[:] = filled(key, array.shape)
    return cell, graph, executor


def values(name, layout, merge):
    def scenario(mx):
        *_, executor = unrolled(mx, name, layout, merge)
        return np.concatenate([x.asnumpy().ravel() for x in executor.forward()])

    return scenario


def names(name):
    def scenario(mx):
        cell, graph, executor = unrolled(mx, name, "NTC", None)
        gates = {
            key: (x.shape, round(float(x.sum().asscalar()), 2))
            for key, x in cell.unpack_weights(executor.arg_dict).items()
        }
        return str([graph.list_arguments(), graph.list_outputs(), cell.state_shape, sorted(gates.items())])

    return scenario


def chain(mx, last):
    first = mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="a"))
    second = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="b")
    modules = mx.mod.SequentialModule().add(mx.mod.Module(first, label_names=None))
    if last is None:
        return modules.add(
            mx.mod.Module(mx.sym.SoftmaxOutput(second, name="softmax")), take_labels=True, auto_wiring=True
        )
    return modules.add(mx.mod.Module(second, label_names=None), auto_wiring=True).add(
        last, take_labels=True, auto_wiring=True
    )


def batches(mx):
    return mx.io.NDArrayIter(filled("x", (8, 4)), np.arange(8) % 2, batch_size=4)


def trained_chain(has_python_loss):
    def squared_error(scores, labels):
        return scores.asnumpy() - np.eye(2)[labels.asnumpy().astype(int)]

    def scenario(mx):
        modules = chain(mx, mx.mod.PythonLossModule(grad_func=squared_error) if has_python_loss else None)
        shapes = {"a_weight": (3, 4), "a_bias": (3,), "b_weight": (2, 3), "b_bias": (2,)}
        start = {name: mx.nd.array(filled(name, shape)) for name, shape in shapes.items()}
        modules.fit(batches(mx), num_epoch=2, arg_params=start, optimizer="adam")
        trained = modules.get_params()[0]
        arrays = [modules.predict(batches(mx)), *[trained[name] for name in shapes]]
        return np.concatenate([x.asnumpy().ravel() for x in arrays])

    return scenario


def monitored(mx):
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="a")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(hidden, name="softmax"))
    module.bind(batches(mx).provide_data, batches(mx).provide_label)
    module.init_params(arg_params={"a_weight": mx.nd.array(filled("w", (2, 4))), "a_bias": mx.nd.ones(2)})
    monitor, found = mx.mon.Monitor(2, pattern="a_(output|weight|backward_output[12])|softmax_output", sort=True), []
    module.install_monitor(monitor)
    for batch in [*batches(mx), *batches(mx)]:
        monitor.tic()
        module.forward_backward(batch)
        found += [f"{step} {name} {float(text):.4f}" for step, name, text in monitor.toc()]
    return found


def monitored_gradients(mx):
    hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="a"), name="b")
    twice = mx.sym.elemwise_mul(mx.sym.BatchNorm(hidden, fix_gamma=False, name="c"), hidden, name="d")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(twice, name="softmax"))
    module.bind(batches(mx).provide_data, batches(mx).provide_label)
    module.init_params(mx.init.One(), {"a_weight": mx.nd.array(filled("w", (3, 4)))}, allow_missing=True)
    monitor = mx.mon.Monitor(1, pattern="[b-d]_backward|a_backward_output[12]|softmax_backward_output0")
    module.install_monitor(monitor)
    monitor.tic()
    module.forward_backward(batches(mx).next())
    return [f"{name} {float(text):.3f}" for _, name, text in monitor.toc()]


def linear_classifier(mx):
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="a"), name="softmax")


def feed_forward(mx):
    x, options = filled("x", (8, 4)), {"initializer": mx.init.Zero(), "learning_rate": 0.5, "momentum": 0.9}
    model = mx.model.FeedForward.create(linear_classifier(mx), x, np.arange(8) % 2, num_epoch=3, **options)
    found = model.predict(mx.io.NDArrayIter(x, np.arange(8) % 2, batch_size=3), return_data=True)
    return np.concatenate([*map(np.ravel, (model.predict(x), *found)), [model.score(batches(mx), "ce")]])


def variance_reduced(mx):
    svrg = importlib.import_module(f"{mx.__name__}.contrib.svrg_optimization.svrg_module")
    module = svrg.SVRGModule(linear_classifier(mx), update_freq=2)
    module.fit(batches(mx), num_epoch=2, initializer=mx.init.Zero(), optimizer_params=(("learning_rate", 0.5),))
    return module.get_params()[0]["a_weight"].asnumpy()


def old_autograd(mx):
    x, y = mx.nd.array([2, 3]), mx.nd.array([5, 7])
    gradients, value = mx.contrib.autograd.grad_and_loss(lambda a, b: a * b)(x, y)
    return [z.asnumpy() for z in [*gradients, value, *mx.contrib.autograd.grad(lambda a, b: a / b, 1)(x, y)]]


V1 = {"feed_forward": feed_forward, "svrg": variance_reduced, "old_autograd": old_autograd}
V1 |= {"sequential": trained_chain(False), "python_loss": trained_chain(True), "monitor": monitored}
V1 |= {"monitored_gradients": monitored_gradients}
V1 |= {f"{name}/names": names(name) for name in CELLS}
V1 |= {f"{name}/merged": values(name, "NTC", True) for name in CELLS}
V1 |= {f"{name}/steps": values(name, "TNC", False) for name in ("fused", "unfused", "modified")}
V2 = {}
