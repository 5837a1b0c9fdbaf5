"""NumPy-mode network operators. Each shares the body of its legacy twin."""

from autodiff import ndarray as nd
from autodiff.engine.operator import numpy_twin

__all__ = [
    "activation", "batch_dot", "batch_flatten", "dropout", "fully_connected", "leaky_relu", "log_softmax", "pick",
    "softmax",
]  # fmt: skip

activation = numpy_twin(nd.Activation, "activation")
batch_dot = numpy_twin(nd.batch_dot, "batch_dot")
batch_flatten = numpy_twin(nd.Flatten, "batch_flatten")
dropout = numpy_twin(nd.Dropout, "dropout")
fully_connected = numpy_twin(nd.FullyConnected, "fully_connected")
leaky_relu = numpy_twin(nd.LeakyReLU, "leaky_relu")
log_softmax = numpy_twin(nd.log_softmax, "log_softmax")
pick = numpy_twin(nd.pick, "pick")
softmax = numpy_twin(nd.softmax, "softmax")
