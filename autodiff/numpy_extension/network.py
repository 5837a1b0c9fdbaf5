"""NumPy-mode network operators. Each shares the body of its legacy twin."""

from autodiff import ndarray as nd
from autodiff.engine.operator import numpy_twin

__all__ = [
    "activation", "batch_dot", "batch_flatten", "batch_norm", "convolution", "deconvolution", "dropout", "embedding",
    "fully_connected", "group_norm", "instance_norm", "layer_norm", "leaky_relu", "log_softmax", "masked_log_softmax",
    "masked_softmax", "pick", "pooling", "rnn", "sequence_last", "sequence_mask", "sequence_reverse", "softmax",
]  # fmt: skip

activation = numpy_twin(nd.Activation, "activation")
batch_dot = numpy_twin(nd.batch_dot, "batch_dot")
batch_flatten = numpy_twin(nd.Flatten, "batch_flatten")
batch_norm = numpy_twin(nd.BatchNorm, "batch_norm")
convolution = numpy_twin(nd.Convolution, "convolution")
deconvolution = numpy_twin(nd.Deconvolution, "deconvolution")
dropout = numpy_twin(nd.Dropout, "dropout")
embedding = numpy_twin(nd.Embedding, "embedding")
fully_connected = numpy_twin(nd.FullyConnected, "fully_connected")
group_norm = numpy_twin(nd.GroupNorm, "group_norm")
instance_norm = numpy_twin(nd.InstanceNorm, "instance_norm")
layer_norm = numpy_twin(nd.LayerNorm, "layer_norm")
leaky_relu = numpy_twin(nd.LeakyReLU, "leaky_relu")
log_softmax = numpy_twin(nd.log_softmax, "log_softmax")
masked_log_softmax = numpy_twin(nd.masked_log_softmax, "masked_log_softmax")
masked_softmax = numpy_twin(nd.masked_softmax, "masked_softmax")
pick = numpy_twin(nd.pick, "pick")
pooling = numpy_twin(nd.Pooling, "pooling")
rnn = numpy_twin(nd.RNN, "rnn")
sequence_last = numpy_twin(nd.SequenceLast, "sequence_last")
sequence_mask = numpy_twin(nd.SequenceMask, "sequence_mask")
sequence_reverse = numpy_twin(nd.SequenceReverse, "sequence_reverse")
softmax = numpy_twin(nd.softmax, "softmax")
