"""NumPy-mode network operators. Each shares the body of its legacy twin."""

from typing import Any

from autodiff import ndarray as nd
from autodiff.engine.operator import numpy_twin
from autodiff.ndarray.contrib import flow_operators
from autodiff.ndarray.contrib.control_flow import cond, foreach, while_loop

__all__ = [
    "activation", "arange_like", "batch_dot", "batch_flatten", "batch_norm", "batch_norm_with_relu",
    "bipartite_matching", "box_decode", "box_encode", "box_iou", "box_nms", "cond", "convolution", "ctc_loss",
    "deconvolution", "deformable_convolution", "dropout", "embedding", "foreach", "fully_connected", "group_norm",
    "instance_norm", "int8_convolution", "int8_fully_connected",
    "interleaved_matmul_encdec_qk", "interleaved_matmul_encdec_valatt",
    "interleaved_matmul_selfatt_qk", "interleaved_matmul_selfatt_valatt", "layer_norm", "leaky_relu", "log_softmax",
    "masked_log_softmax", "masked_softmax", "modulated_deformable_convolution", "multibox_detection", "multibox_prior",
    "multibox_target", "pad", "pick", "pooling", "rnn", "roi_pooling", "round_ste", "sequence_last", "sequence_mask",
    "sequence_reverse", "sign_ste", "sldwin_atten_context", "sldwin_atten_mask_like", "sldwin_atten_score", "smooth_l1",
    "softmax", "stop_gradient", "sync_batch_norm", "while_loop",
]  # fmt: skip

activation = numpy_twin(nd.Activation, "activation")
arange_like = numpy_twin(nd.contrib.arange_like, "arange_like")
batch_dot = numpy_twin(nd.batch_dot, "batch_dot")
batch_flatten = numpy_twin(nd.Flatten, "batch_flatten")
batch_norm_with_relu = numpy_twin(nd.contrib.BatchNormWithReLU, "batch_norm_with_relu")
bipartite_matching = numpy_twin(nd.contrib.bipartite_matching, "bipartite_matching")
box_decode = numpy_twin(nd.contrib.box_decode, "box_decode")
box_encode = numpy_twin(nd.contrib.box_encode, "box_encode")
box_iou = numpy_twin(nd.contrib.box_iou, "box_iou")
box_nms = numpy_twin(nd.contrib.box_nms, "box_nms")
convolution = numpy_twin(nd.Convolution, "convolution")
ctc_loss = numpy_twin(nd.CTCLoss, "ctc_loss")
deformable_convolution = numpy_twin(nd.contrib.DeformableConvolution, "deformable_convolution")
dropout = numpy_twin(nd.Dropout, "dropout")
embedding = numpy_twin(nd.Embedding, "embedding")
instance_norm = numpy_twin(nd.InstanceNorm, "instance_norm")
int8_convolution = numpy_twin(nd.contrib.int8_convolution, "int8_convolution")
int8_fully_connected = numpy_twin(nd.contrib.int8_fully_connected, "int8_fully_connected")
interleaved_matmul_encdec_qk = numpy_twin(nd.contrib.interleaved_matmul_encdec_qk, "interleaved_matmul_encdec_qk")
interleaved_matmul_encdec_valatt = numpy_twin(
    nd.contrib.interleaved_matmul_encdec_valatt, "interleaved_matmul_encdec_valatt"
)
interleaved_matmul_selfatt_qk = numpy_twin(nd.contrib.interleaved_matmul_selfatt_qk, "interleaved_matmul_selfatt_qk")
interleaved_matmul_selfatt_valatt = numpy_twin(
    nd.contrib.interleaved_matmul_selfatt_valatt, "interleaved_matmul_selfatt_valatt"
)
layer_norm = numpy_twin(nd.LayerNorm, "layer_norm")
leaky_relu = numpy_twin(nd.LeakyReLU, "leaky_relu")
log_softmax = numpy_twin(nd.log_softmax, "log_softmax")
masked_log_softmax = numpy_twin(nd.masked_log_softmax, "masked_log_softmax")
masked_softmax = numpy_twin(nd.masked_softmax, "masked_softmax")
modulated_deformable_convolution = numpy_twin(
    nd.contrib.ModulatedDeformableConvolution, "modulated_deformable_convolution"
)
multibox_detection = numpy_twin(nd.contrib.MultiBoxDetection, "multibox_detection")
multibox_prior = numpy_twin(nd.contrib.MultiBoxPrior, "multibox_prior")
multibox_target = numpy_twin(nd.contrib.MultiBoxTarget, "multibox_target")
pad = numpy_twin(nd.Pad, "pad")
pick = numpy_twin(nd.pick, "pick")
pooling = numpy_twin(nd.Pooling, "pooling")
rnn = numpy_twin(nd.RNN, "rnn")
roi_pooling = numpy_twin(nd.ROIPooling, "roi_pooling")
round_ste = numpy_twin(nd.contrib.round_ste, "round_ste")
sequence_last = numpy_twin(nd.SequenceLast, "sequence_last")
sequence_mask = numpy_twin(nd.SequenceMask, "sequence_mask")
sequence_reverse = numpy_twin(nd.SequenceReverse, "sequence_reverse")
sign_ste = numpy_twin(nd.contrib.sign_ste, "sign_ste")
sldwin_atten_context = numpy_twin(nd.contrib.sldwin_atten_context, "sldwin_atten_context")
sldwin_atten_mask_like = numpy_twin(nd.contrib.sldwin_atten_mask_like, "sldwin_atten_mask_like")
sldwin_atten_score = numpy_twin(nd.contrib.sldwin_atten_score, "sldwin_atten_score")
smooth_l1 = numpy_twin(nd.smooth_l1, "smooth_l1")
softmax = numpy_twin(nd.softmax, "softmax")
stop_gradient = numpy_twin(nd.BlockGrad, "stop_gradient")
sync_batch_norm = numpy_twin(nd.contrib.SyncBatchNorm, "sync_batch_norm")

numpy_twin(flow_operators.cond_node, "cond")
numpy_twin(flow_operators.foreach_node, "foreach")
numpy_twin(flow_operators.while_loop_node, "while_loop")

# MXNet 2.0 gave these other keywords and defaults than 1.x, so each takes both.
_batch_norm = numpy_twin(nd.BatchNorm, "batch_norm")
_deconvolution = numpy_twin(nd.Deconvolution, "deconvolution")
_fully_connected = numpy_twin(nd.FullyConnected, "fully_connected")
_group_norm = numpy_twin(nd.GroupNorm, "group_norm")
_OLD_KEYWORDS = {"x": "data", "running_mean": "moving_mean", "running_var": "moving_var"}


def _renamed(keywords: dict[str, Any]) -> dict[str, Any]:
    return {_OLD_KEYWORDS.get(key, key): value for key, value in keywords.items()}


def batch_norm(*args: Any, **kwargs: Any) -> Any:
    """`nd.BatchNorm`, whose inputs may also be named `x`, `running_mean` and `running_var`."""
    return _batch_norm(*args, **_renamed(kwargs))


def deconvolution(data: Any, weight: Any, bias: Any = None, **kwargs: Any) -> Any:
    """`nd.Deconvolution`, which by default adds a bias if it is given one."""
    return _deconvolution(data, weight, bias, **{"no_bias": bias is None, **kwargs})


def fully_connected(x: Any = None, weight: Any = None, bias: Any = None, num_hidden: Any = None, **kwargs: Any) -> Any:
    """`nd.FullyConnected`, which by default adds a bias if it is given one."""
    defaults = {"data": x, "no_bias": bias is None}
    return _fully_connected(weight=weight, bias=bias, num_hidden=num_hidden, **defaults | kwargs)


def group_norm(
    data: Any, gamma: Any, beta: Any, num_groups: int = 1, eps: float = 1e-3, *args: Any, **kwargs: Any
) -> Any:
    """`nd.GroupNorm`, with a larger `eps` by default."""
    return _group_norm(data, gamma, beta, num_groups, eps, *args, **kwargs)
