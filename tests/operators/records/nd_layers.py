import numpy as np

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
Record(
    "nd.LeakyReLU",
    lambda x, gamma, act_type: np.where(x > 0, x, x * gamma[:, None]),
    [Call(values(3, 3, 3), values(3, seed=1), act_type="prelu")],
    bad=[(Call(values(2, 3, 4), values(4), act_type="prelu"), "each channel on axis 1")],
)
