import numpy as np
from scipy import special

from tests.operators.record import Call, Record
from tests.support import values


def fully_connected(data, weight, bias=0, *, num_hidden, no_bias=False, flatten=True):
    return (data.reshape(len(data), weight.shape[1]) if flatten else data) @ weight.T + bias


Record(
    "nd.FullyConnected",
    fully_connected,
    [
        Call(values(5, 2, 3), values(4, 6), values(4), num_hidden=4),
        Call(values(5, 2, 3), values(4, 3), num_hidden=4, no_bias=True, flatten=False),
        Call(values(0, 3), values(4, 3), values(4), num_hidden=4),
    ],
    bad=[
        (Call(values(5, 3), values(4, 6), values(4), num_hidden=4), r"weight has shape \(4, 6\).*needs \(4, 3\)"),
        (Call(values(5, 3), values(4, 3), num_hidden=4), "bias is missing"),
    ],
)
Record(
    "nd.Dropout",
    None,
    [Call(values(4, 9), p=0.3), Call(values(4, 9), p=0.3, axes=(1,)), Call(values(0, 2))],
    bad=[(Call(values(3), p=1.5), "between 0 and 1")],
    training=True,
)

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "log_sigmoid": special.log_expit,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}
Record(
    "nd.Activation",
    lambda x, act_type: ACTIVATIONS[act_type](x),
    [*[Call(values(2, 3), act_type=name) for name in ACTIVATIONS], Call(values(0), act_type="relu")],
    bad=[(Call(values(2), act_type="swish"), "one of 'relu'")],
)


def leaky_relu(x, gamma=None, act_type="leaky", slope=0.25):
    if act_type == "gelu":
        return x * special.ndtr(x)
    if act_type == "selu":
        return 1.0507009873554805 * leaky_relu(x, None, "elu", 1.6732632423543772)
    gain = gamma[:, None] if act_type == "prelu" else (0.125 + 0.334) / 2 if act_type == "rrelu" else slope
    return np.where(x > 0, x, gain * (np.expm1(x) if act_type == "elu" else x))


Record(
    "nd.LeakyReLU",
    leaky_relu,
    [
        Call(values(3, 3, 3), values(3, seed=1), act_type="prelu"),
        Call(values(2, 3), slope=0.1),
        *[Call(values(2, 3), act_type=name) for name in ("elu", "selu", "gelu", "rrelu")],
    ],
    bad=[(Call(values(2, 3, 4), values(4), act_type="prelu"), "each channel on axis 1")],
)
Record(
    "nd.Embedding",
    lambda index, weight, *sizes: weight[index],
    [Call(np.array([[3, 0], [3, 1]]), values(4, 3), 4, 3), Call(np.zeros(0, "int32"), values(4, 3), 4, 3)],
    bad=[
        (Call(np.array([4.0]), values(4, 3), 4, 3), "index 4 is out of range"),
        (Call(np.array([-1]), values(4, 3), 4, 3), "index -1 is out of range"),
        (Call(np.array([1]), values(4, 3), 5, 3), r"needs \(5, 3\)"),
    ],
)
Record(
    "nd.smooth_l1",
    lambda x, scalar=1: special.huber(scalar**-2, x) * scalar**2,
    [Call(values(3, 4)), Call(values(3, 4), scalar=1.5)],
    bad=[(Call(values(2), scalar=0), "scalar is 0")],
)
