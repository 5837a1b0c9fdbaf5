"""`Recipe`: the checked settings that all ways to quantise share, and the batches that they calibrate on."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autodiff.core.dtypes import FLOAT32, FLOAT64
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError
from autodiff.engine.array import Array, default_dialect, from_data
from autodiff.engine.operator import OPERATORS
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.operators.int8_layers import Activations
from autodiff.quantization.ranges import Extremes, Histogram

_CHOICES = {
    "calib_mode": ("none", "naive", "entropy"),
    "quantized_dtype": ("auto", "int8", "uint8"),
    "quantize_mode": ("full", "smart"),
    "quantize_granularity": ("channel-wise", "tensor-wise"),
}
_GROUP = 4  # bytes that the integer instructions sum at once


@contextlib.contextmanager
def titled(function: str) -> Iterator[None]:
    """A decorator that puts the name of a public function before its errors."""
    try:
        yield
    except MXNetError as error:
        raise error.within(function) from None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to quantise, by the names of the public functions' arguments."""

    calib_mode: str
    calib_data: Any
    num_calib_examples: int | None
    num_calib_batches: int | None
    quantized_dtype: str
    quantize_mode: str
    quantize_granularity: str
    exclude_layers: Sequence[str] | None
    exclude_layers_match: Sequence[str] | None = None
    exclude_operators: Sequence[str] | None = None
    weights_only: bool

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ArgumentError(f"{name} is {getattr(self, name)!r}. Use one of {', '.join(map(repr, choices))}.")
        for name in ("exclude_layers", "exclude_layers_match", "exclude_operators"):
            given = getattr(self, name)
            if not isinstance(given, list | tuple | set | None) or not all(isinstance(x, str) for x in given or ()):
                raise ArgumentTypeError(f"what is excluded must be a list of strings, got {given!r}.")
        # MXNet's own fused operators start with _sg_.
        if unknown := [x for x in self.exclude_operators or () if x not in OPERATORS and not x.startswith("_sg_")]:
            raise ArgumentError(
                f"exclude_operators holds {unknown}. Name operators: 'FullyConnected' or 'Convolution'."
            )
        for name in ("num_calib_examples", "num_calib_batches"):
            given = getattr(self, name)
            if given is not None and not (isinstance(given, int | np.integer) and given > 0):
                raise ArgumentError(f"{name} is {given!r}. Give a positive integer, or None for all of calib_data.")
        if self.is_calibrated and self.calib_data is None:
            raise ArgumentError(
                f"calib_mode={self.calib_mode!r} needs calib_data. Give some, or use calib_mode='none'."
            )
        if self.is_calibrated and self.weights_only:
            raise ArgumentError("with weights_only there is nothing to calibrate. Use calib_mode='none'.")

    @property
    def is_calibrated(self) -> bool:
        """Whether the inputs' ranges are fixed beforehand."""
        return self.calib_mode != "none"

    @property
    def per_channel(self) -> bool:
        """Whether each output channel has a scale of its own."""
        return self.quantize_granularity == "channel-wise"

    @property
    def activations(self) -> Activations:
        """What the layers make of their inputs."""
        return "float" if self.weights_only else "int8" if self.quantized_dtype == "int8" else "uint8"

    def excludes(self, names: Iterable[str], operator: str) -> bool:
        """Whether a layer that goes by these names is to stay as it is."""
        try:
            patterns = [re.compile(pattern) for pattern in self.exclude_layers_match or ()]
        except re.error as cause:
            raise ArgumentError(f"exclude_layers_match holds {cause.pattern!r}, which is no regex: {cause}.") from None
        is_named = (name in (self.exclude_layers or ()) or any(x.search(name) for x in patterns) for name in names)
        return operator in (self.exclude_operators or ()) or any(is_named)

    def gains(self, channels: int, groups: int) -> bool:
        """Whether to quantise a layer with this many input channels in each group. Depthwise ones would be slower."""
        if groups > 1 and channels == 1:
            return False
        return self.quantize_mode == "full" or self.weights_only or channels >= _GROUP

    def observer(self, layer: str) -> Extremes:
        """What collects a layer's inputs."""
        return Histogram(layer) if self.calib_mode == "entropy" else Extremes(layer)

    def range_of(self, observer: Extremes) -> tuple[float, float]:
        """The range for what a layer was seen to get."""
        return observer.range(self.activations == "int8")

    def peeked(self) -> tuple[list[Any], Recipe]:
        """The first batch, and a recipe that still has it, even if `calib_data` can be read only once."""
        batches = self.batches()
        first = next(batches)
        return first, replace(self, calib_data=itertools.chain([first], batches))

    def batches(self) -> Iterator[list[Any]]:
        """The arrays of each batch of `calib_data` that counts, labels included. One array is one batch."""
        source = [self.calib_data] if isinstance(self.calib_data, Array | np.ndarray) else self.calib_data
        if not isinstance(source, Iterable) or isinstance(source, str | Mapping):
            raise ArgumentTypeError(f"calib_data is a {type(source).__name__}. Give a DataLoader or a list of batches.")
        if hasattr(source, "provide_data") and hasattr(source, "reset"):
            source.reset()
        examples = 0
        for batch in itertools.islice(source, self.num_calib_batches):
            arrays = _arrays_of(batch)
            if arrays[0].size:
                yield arrays
                examples += len(arrays[0]) if arrays[0].ndim else 1
            if self.num_calib_examples and examples >= self.num_calib_examples:
                break
        if not examples:
            raise ArgumentError("calib_data is empty. Give at least one example, or use calib_mode='none'.")


def _arrays_of(batch: Any) -> list[Any]:
    if hasattr(batch, "label") and hasattr(batch, "data"):  # a DataBatch
        batch = [*batch.data, *(batch.label or ())]
    items = list(batch) if isinstance(batch, list | tuple) else [batch]
    if not items or not all(isinstance(x, Array | np.ndarray) for x in items):
        kinds = [type(x).__name__ for x in items]
        raise ArgumentTypeError(f"a batch of calib_data holds {kinds}. Give an array, or a tuple of arrays.")
    return [
        x if isinstance(x, Array) else from_data(x, FLOAT32 if x.dtype == FLOAT64 else x.dtype, default_dialect())
        for x in items
    ]


def input_count(net: Any) -> int:
    """How many of a batch's arrays a block takes by position. Any others are labels."""
    if isinstance(net, SymbolBlock):
        return len(net._input_names)
    is_hybrid = isinstance(net, HybridBlock) and type(net).forward is HybridBlock.forward
    parameters = inspect.signature(net.hybrid_forward if is_hybrid else net.forward).parameters.values()
    names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD and x.name not in net._reg_params]
    return max(len(names) - is_hybrid, 1)
