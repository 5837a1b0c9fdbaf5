"""The calls that MXNet has an operator for, but computes differently or refuses, so that saving one can warn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autodiff.ir.value import Spec
from autodiff.symbol.mxnet_rewrites import SpecOf
from autodiff.symbol.nodes import chosen_attrs, family, walk
from autodiff.symbol.subgraph_records import BODIES
from autodiff.tracing.graph import Node, Output


class _Call:
    """What a rule may ask about a node. The answers about an input are empty if it is absent or not known."""

    def __init__(self, node: Node, spec_of: SpecOf, numpy_mode: bool) -> None:
        self._node, self._spec_of, self.numpy_mode = node, spec_of, numpy_mode

    def __getitem__(self, key: str) -> Any:
        return self._node.attrs.get(key)

    def _spec(self, position: int) -> Spec | None:
        given = self._node.inputs[position] if position < len(self._node.inputs) else None
        return given and self._spec_of(given)

    def sets(self, *keys: str) -> bool:
        """Whether any of these attributes is not at its default."""
        return not chosen_attrs(self._node).keys().isdisjoint(keys)

    def shape(self, position: int = 0) -> tuple[int, ...]:
        """The shape of an input."""
        return spec.shape if (spec := self._spec(position)) else ()

    def kind(self) -> str:
        """NumPy's letter for the kind of the first input's dtype."""
        return spec.dtype.kind if (spec := self._spec(0)) else ""

    def mixes_dtypes(self) -> bool:
        """Whether the inputs differ in dtype."""
        return len({spec.dtype for at in range(len(self._node.inputs)) if (spec := self._spec(at))}) > 1


def _always(call: _Call) -> bool:
    return True


def _odd_side(axis: int) -> Callable[[_Call], bool]:
    return lambda call: len(call.shape()) >= 3 and call.shape()[axis] % 2 == 1


def _sets(*keys: str) -> Callable[[_Call], bool]:
    return lambda call: call.sets(*keys)


# Operators, the case as the warning words it, and how to tell it.
_Rules = list[tuple[str, str, Callable[[_Call], bool]]]

_OTHER_RESULTS: _Rules = [
    ("SoftmaxActivation", "on 3 or more axes", lambda call: call["mode"] == "instance" and len(call.shape()) > 2),
    ("RNN", "with lengths or clipping", _sets("use_sequence_length", "lstm_state_clip_min", "lstm_state_clip_max")),
    ("_unravel_index", "of 2 or more axes", lambda call: len(call.shape()) > 1),
    ("batch_take", "of 3 or more axes", lambda call: len(call.shape()) > 2),
    ("zeros_like ones_like", "with dtype", _sets("dtype")),
    ("_contrib_bipartite_matching", "with topk", _sets("topk")),
    ("_image_flip_left_right _image_random_flip_left_right", "of an odd width", _odd_side(-2)),
    ("_image_flip_top_bottom _image_random_flip_top_bottom", "of an odd height", _odd_side(-3)),
    (
        "_image_random_flip_left_right _image_random_flip_top_bottom",
        "with p",
        lambda call: call.sets("p") and not call.numpy_mode,
    ),
    ("_contrib_allclose _image_random_saturation _image_random_color_jitter _npi_fill_diagonal", "", _always),
    ("_npi_average", "with returned", _sets("returned")),
    ("_npi_pad", "with reflect_type", _sets("reflect_type")),
    (
        "_npi_average _npi_copysign _npi_histogram _npi_std _npi_var mean norm sqrt exp reciprocal",
        "of integers",
        lambda call: call.kind() in ("i", "u"),
    ),
]

_REFUSED: _Rules = [
    ("_contrib_BatchNormWithReLU _npi_matrix_rank", "", _always),
    ("_npi_diff where", "of Booleans", lambda call: call.kind() == "b"),
    ("_npi_bitwise_left_shift_scalar _npi_bitwise_right_shift_scalar _npi_copysign_scalar", "with a number", _always),
    ("transpose", "with a negative axis", lambda call: min(call["axes"] or (0,)) < 0),
    ("cumsum", "with a negative axis", lambda call: (call["axis"] or 0) < 0),
    ("_image_random_hue", "with a negative factor", lambda call: call["min_factor"] < 0),
    ("Convolution Deconvolution", "with layout NWC", lambda call: call["layout"] == "NWC"),
    (
        "GroupNorm",
        "with a scale for each channel",
        lambda call: not call.numpy_mode and call.shape(1) not in ((), (call["num_groups"],)),
    ),
    (
        "ROIPooling SVMOutput SoftmaxOutput _contrib_ROIAlign _npi_gcd _npi_lcm softmax_cross_entropy "
        "_random_pdf_generalized_negative_binomial _random_pdf_negative_binomial _random_pdf_poisson",
        "of mixed dtypes",
        _Call.mixes_dtypes,
    ),
    ("_histogram _npi_histogram", "without range", lambda call: call.sets("bin_cnt") and not call.sets("range")),
    ("_image_flip_left_right _image_flip_top_bottom", "of a batch", lambda call: len(call.shape()) > 3),
    ("_npi_exponential _npi_gumbel _npi_logistic _npi_pareto _npi_rayleigh _npi_weibull", "with dtype", _sets("dtype")),
    ("_npi_pad", "with several values", lambda call: isinstance(call["constant_values"], tuple)),
    ("_npi_svd", "of a tall matrix", lambda call: call.shape()[-2:-1] > call.shape()[-1:]),
    ("broadcast_to", "with more axes", lambda call: 0 < len(call.shape()) < len(call["shape"])),
    (
        "masked_softmax masked_log_softmax",
        "with a mask of fewer axes",
        lambda call: len(call.shape(1)) < len(call.shape()),
    ),
    ("moments", "without axes", lambda call: not call["axes"]),
    ("multi_sum_sq", "with scale", lambda call: call.sets("scale") and not call.numpy_mode),
]


def _cases(rules: _Rules, outputs: Sequence[Output], spec_of: SpecOf, numpy_mode: bool) -> Iterator[str]:
    by_operator: dict[str, list[tuple[str, Callable[[_Call], bool]]]] = {}
    for names, case, applies in rules:
        for name in names.split():
            by_operator.setdefault(name, []).append((case, applies))
    for node in walk(outputs):
        if node.operator:
            kind, call = family(node.operator), _Call(node, spec_of, numpy_mode)
            yield from (f"{node.title} {case}".strip() for case, applies in by_operator.get(kind, ()) if applies(call))
            for body in BODIES.get(kind, ()):
                yield from _cases(rules, node.attrs[body].graph.outputs, lambda output: None, numpy_mode)


def caveats(outputs: Sequence[Output], spec_of: SpecOf, numpy_mode: bool) -> Iterator[str]:
    """What MXNet does with a graph that autodiff does not, each as the rest of a sentence."""
    for verb, rules in (("gives other results for", _OTHER_RESULTS), ("refuses", _REFUSED)):
        if cases := sorted(set(_cases(rules, outputs, spec_of, numpy_mode))):
            yield f"{verb} {', '.join(cases)}"
