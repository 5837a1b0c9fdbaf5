import itertools

import numpy as np
from scipy.special import expit, softmax

from tests.operators.record import Call, Record
from tests.support import values

DATA, LENGTHS, USED = values(4, 3, 2), np.array([2, 4, 1]), {"use_sequence_length": True}


def each_sequence(function, keeps_steps=True):
    def reference(x, lengths=(4, 4, 4), use_sequence_length=False, axis=0, **options):
        lines = [function(line, n, **options) for line, n in zip(x.swapaxes(axis, 1), lengths, strict=True)]
        return np.stack(lines, (1 - axis) * keeps_steps)

    return reference


SAMPLES = [Call(DATA), Call(DATA, LENGTHS, **USED), Call(values(3, 4), LENGTHS.astype("int32"), axis=1, **USED)]
BAD = [
    (Call(DATA, np.array([2, -1, 1]), **USED), "holds -1"),
    (Call(DATA, LENGTHS[:2], **USED), r"needs \(3,\)"),
    (Call(DATA, LENGTHS), "use_sequence_length=True"),
    (Call(DATA, **USED), "sequence_length is missing"),
    (Call(values(4)), "too few axes"),
    (Call(DATA, axis=2), "axis must be"),
]
TOO_LONG = (Call(DATA, np.array([2, 3e9, 1], "float32"), **USED), "holds 3000000000")
Record(
    "nd.SequenceLast",
    each_sequence(lambda line, n: line[n - 1], keeps_steps=False),
    SAMPLES,
    bad=[*BAD, TOO_LONG, (Call(DATA, LENGTHS - 1, **USED), "holds 0"), (Call(values(0, 3)), "no steps")],
)
Record(
    "nd.SequenceMask",
    each_sequence(lambda line, n, value=0: np.concatenate([line[:n], np.full_like(line[n:], value)])),
    [*SAMPLES, Call(DATA, np.array([0, 9, 1]), value=-7.5, **USED)],
    bad=BAD,
)
Record(
    "nd.SequenceReverse",
    each_sequence(lambda line, n: np.concatenate([line[:n][::-1], line[n:]])),
    SAMPLES,
    bad=[*BAD, TOO_LONG],
)

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def advance(mode, given, kept, h, c, limit):
    if mode == "lstm":
        i, f, g, o = np.split(given + kept, 4)
        c = np.clip(expit(f) * c + expit(i) * np.tanh(g), -limit, limit)
        return expit(o) * np.tanh(c), c
    if mode == "gru":
        r, z, _ = np.split(expit(given + kept), 3)
        return z * h + (1 - z) * np.tanh(np.split(given, 3)[2] + r * np.split(kept, 3)[2]), c
    return np.tanh(given + kept) if mode == "rnn_tanh" else np.maximum(given + kept, 0), c


def rnn(x, flat, hs, cs=None, *, mode, state_size, num_layers, sequence_length=(4, 4, 4), **options):
    hs, cs, rows = hs.copy(), hs.copy() if cs is None else cs.copy(), GATES[mode] * state_size
    directions, width, supply = len(hs) // num_layers, hs.shape[2], iter(flat)
    biases = flat[len(flat) - len(hs) * 2 * rows :].reshape(-1, 2, rows)
    for layer in range(num_layers):
        y = np.zeros((*x.shape[:2], directions, width))
        for direction, cell in enumerate(range(layer * directions, (layer + 1) * directions)):
            shapes = [(rows, x.shape[2]), (rows, width)] + [(width, state_size)] * (width != state_size)
            w, u, *projection = (np.fromiter(supply, float, np.prod(shape)).reshape(shape) for shape in shapes)
            for b, length in enumerate(sequence_length):
                for t in range(len(x))[:length][:: 1 - 2 * direction]:
                    given, kept = w @ x[t, b] + biases[cell, 0], u @ hs[cell, b] + biases[cell, 1]
                    limit = options.get("lstm_state_clip_max", np.inf)
                    h, cs[cell, b] = advance(mode, given, kept, hs[cell, b], cs[cell, b], limit)
                    y[t, b, direction] = hs[cell, b] = projection[0] @ h if projection else h
        x = y.reshape(*x.shape[:2], directions * width)
    return [x, hs, cs][: 2 + (mode == "lstm")] if options.get("state_outputs") else x


def rnn_call(mode, count, cells=1, width=3, data=DATA, **options):
    states = [values(cells, 3, width), values(cells, 3, 3, seed=1)][: 1 + (mode == "lstm")]
    return Call(data, values(count) / 2, *states, mode=mode, state_size=3, **{"num_layers": 1, **options})


Record(
    "nd.RNN",
    rnn,
    [
        rnn_call("rnn_relu", 21),
        rnn_call("rnn_tanh", 45, 2, num_layers=2, state_outputs=True, p=0.5),
        rnn_call("gru", 126, 2, bidirectional=True, state_outputs=True, sequence_length=LENGTHS - 1, **USED),
        rnn_call("lstm", 360, 4, 2, num_layers=2, bidirectional=True, projection_size=2, state_outputs=True),
        rnn_call("lstm", 84, lstm_state_clip_min=-0.3, lstm_state_clip_max=0.3),
        rnn_call("rnn_tanh", 21, data=values(0, 3, 2), state_outputs=True),
    ],
    bad=[
        (rnn_call("gru", 60), r"parameters has shape \(60,\).*needs \(63,\)"),
        (rnn_call("gru", 63, 2), r"state has shape"),
        (rnn_call("gru", 63, projection_size=2), "for 'lstm' only"),
        (rnn_call("gru", 63, p=2), "between 0 and 1"),
        (rnn_call("gru", 63, sequence_length=LENGTHS + 1, **USED), "holds 5"),
        (rnn_call("lstm", 84, lstm_state_clip_max=1), "both bounds"),
        (rnn_call("lstm", 84, data=values(4, 2)), "steps, batch, features"),
    ],
)


def ctc_loss(x, label, data_lengths=(4, 4, 4), label_lengths=None, blank_label="first", **flags):
    """By listing every alignment."""
    blank, padding = (0, 0) if blank_label == "first" else (x.shape[2] - 1, -1)
    losses = []
    for b, steps in enumerate(data_lengths):
        wanted = list(label[b, : [*label[b], padding].index(padding) if label_lengths is None else label_lengths[b]])
        total = sum(
            softmax(x[:steps, b], 1)[range(steps), list(path)].prod()
            for path in itertools.product(range(x.shape[2]), repeat=steps)
            if [c for c, _ in itertools.groupby(path) if c != blank] == wanted
        )
        losses.append(-np.log(total or 1))
    return np.array(losses)


SCORES, LABELS = values(4, 3, 3), np.array([[1, 1, 2], [2, 0, 1], [0, 0, 0]])
BOTH = {"use_data_lengths": True, "use_label_lengths": True}
Record(
    "nd.CTCLoss",
    ctc_loss,
    [
        Call(SCORES, LABELS),
        Call(SCORES, LABELS - 1, blank_label="last"),
        Call(SCORES, np.array([[1, 1], [2, 1], [2, 7]]), LENGTHS, np.array([2, 2, 1]), **BOTH),
    ],
    bad=[
        (Call(SCORES, LABELS + 1), "a label is 3"),
        (Call(SCORES, LABELS, blank_label="last"), "a label is 2"),
        (Call(SCORES, LABELS[:2]), "shapes"),
        (Call(SCORES, LABELS, LENGTHS + 1, LENGTHS * 0, **BOTH), "data_lengths holds 5"),
    ],
)
