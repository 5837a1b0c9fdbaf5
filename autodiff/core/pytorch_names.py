"""Our spellings of what people who come from PyTorch write, for error messages."""

from __future__ import annotations

from collections.abc import Collection, Iterable

_OPTIMIZER_KEYWORDS = {
    "lr": "learning_rate",
    "weight_decay": "wd",
    "betas": "beta1 and beta2",
    "eps": "epsilon",
    "nesterov": "the optimizer NAG",
    "params": "gluon.Trainer(params, optimizer)",
}
_OPERATOR_KEYWORDS = {"dim": "axis", "dims": "axes", "keepdim": "keepdims"}
_LAYERS = {
    "AdaptiveAvgPool2d": "GlobalAvgPool2D()",
    "AvgPool2d": "AvgPool2D",
    "BatchNorm1d": "BatchNorm()",
    "BatchNorm2d": "BatchNorm()",
    "Conv1d": "Conv1D(out_channels, kernel_size)",
    "Conv2d": "Conv2D(out_channels, kernel_size)",
    "ConvTranspose2d": "Conv2DTranspose(out_channels, kernel_size)",
    "CrossEntropyLoss": "gluon.loss.SoftmaxCrossEntropyLoss",
    "GRU": "gluon.rnn.GRU",
    "LSTM": "gluon.rnn.LSTM",
    "Linear": "Dense(out_features, flatten=False)",
    "MSELoss": "gluon.loss.L2Loss(weight=2)",
    "MaxPool2d": "MaxPool2D",
    "Module": "HybridBlock",
    "ModuleList": "HybridSequential",
    "MultiheadAttention": "MultiHeadAttention",
    "Parameter": "gluon.Parameter",
    "ReLU": 'Activation("relu")',
    "Sigmoid": 'Activation("sigmoid")',
    "Tanh": 'Activation("tanh")',
    "TransformerEncoderLayer": "TransformerLayer",
}


def optimizer_advice(keywords: Iterable[str]) -> str | None:
    """What to write for those of an optimizer's unknown `keywords` that are PyTorch's."""
    pairs = [f"{_OPTIMIZER_KEYWORDS[name]} for {name}" for name in keywords if name in _OPTIMIZER_KEYWORDS]
    return f"Write {', '.join(pairs)}." if pairs else None


def operator_advice(keyword: str, known: Collection[str]) -> str | None:
    """What to write for an operator's unknown `keyword`, if it is PyTorch's name for one of those that are `known`."""
    if keyword == "requires_grad":
        return "Call attach_grad() on the result."
    ours = _OPERATOR_KEYWORDS.get(keyword)
    return f"Write {ours} for {keyword}." if ours in known else None


def layer_advice(name: str) -> str | None:
    """What to write for a name of `torch.nn`."""
    return f"For PyTorch's {name}, write {_LAYERS[name]}." if name in _LAYERS else None
