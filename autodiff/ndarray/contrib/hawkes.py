"""The likelihood of self-exciting point processes."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import floating
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.operators.input_checks import require_shape
from autodiff.primitives import Value

__all__ = ["hawkesll"]


@operator("_contrib_hawkesll", LEGACY, outputs=2)
def hawkesll(
    lda: Value, alpha: Value, beta: Value, state: Value, lags: Value, marks: Value, valid_length: Value, max_time: Value
) -> list[Value]:
    """Each sample's log likelihood under independent Hawkes processes, and their `state` at `max_time`.

    A process has the intensity `lda + alpha * beta * state`. Its state decays at the rate `beta`, and grows by 1 at
    each of its events. `lda` and `state` are `(batch, processes)`. `lags` and `marks` are `(batch, events)`: the time
    since the event before, and which process it belongs to. Only a sample's first `valid_length` events count.
    """
    require_shape("lda", lda, "batch", "processes")
    batch, processes = lda.shape
    require_shape("lags", lags, batch, "events")
    require_shape("marks", marks, *lags.shape)
    require_shape("state", state, batch, processes)
    for name, vector, size in (
        ("alpha", alpha, processes), ("beta", beta, processes), ("valid_length", valid_length, batch),
        ("max_time", max_time, batch),
    ):  # fmt: skip
        require_shape(name, vector, size)
    dtype = floating(P.common_dtype(lda, alpha, beta, state, lags, max_time))
    lda, alpha, beta, state, lags, max_time = (
        P.widened(P.cast(x, dtype)) for x in (lda, alpha, beta, state, lags, P.expand_dims(max_time, 1))
    )
    valid = P.positions(lags.shape, 1) < P.expand_dims(valid_length, 1)
    lags, marks = P.where(valid, lags, 0), P.as_index(P.where(valid, marks, 0), processes, negative=False)
    events = P.one_hot(marks, processes) & P.expand_dims(valid, 2)

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        lag, fired = items
        decayed = states[0] * P.exp(-beta * P.expand_dims(lag, 1))
        return [decayed + fired], [P.reduce_sum(P.log(P.where(fired, lda + alpha * beta * decayed, 1)), 1)]

    (last,), (log_intensities,) = P.scan(step, [state], [P.swapaxes(x, 0, 1) for x in (lags, events)])
    final = last * P.exp(-beta * (max_time - P.reduce_sum(lags, 1, keepdims=True)))
    # Whatever entered the state and has decayed is the integral of `beta * state`.
    expected = lda * max_time + alpha * (state + P.reduce_sum(P.cast(events, state.dtype), 1) - final)
    return [P.cast(P.reduce_sum(log_intensities, 0) - P.reduce_sum(expected, 1), dtype), P.cast(final, dtype)]
