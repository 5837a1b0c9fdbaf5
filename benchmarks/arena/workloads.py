"""What all contenders share: the models' sizes, their batches, and what one step is."""

import itertools
from collections import namedtuple

import numpy as np

Sizes = namedtuple("Sizes", "words places width heads layers")
MINILM, DISTILGPT2 = Sizes(30522, 512, 384, 12, 6), Sizes(50257, 1024, 768, 12, 6)
SMALL_GPT = Sizes(4096, 256, 256, 4, 4)
PROMPT, NEW_TOKENS = 16, 48
UNET_WIDTHS, UNET_CLASSES = (32, 64, 128), 8
USERS, ITEMS, FACTORS = 400_000, 100_000, 64
RATE, DECAY, EPSILON = 1e-3, 0.01, 1e-12  # Gluon and PyTorch scale epsilon differently, so it is kept negligible


def sentences(random):
    """Padded batches of about 128, 256, 512 and 1024 tokens in turn. No shape comes back for 40 passes."""
    shapes = list(itertools.product(range(2, 33), range(8, 129)))
    groups = [
        random.permutation([(n, length) for n, length in shapes if abs(n * length - size) <= 16])
        for size in (128, 256, 512, 1024)
    ]
    for n, length in itertools.cycle(itertools.chain(*zip(*groups, strict=False))):
        mask = np.arange(length) < np.append(length, random.integers(length // 2, length + 1, n - 1))[:, None]
        yield random.integers(MINILM.words, size=(n, length)) * mask, mask.astype("float32")


def batches(name):
    """An endless stream of tuples of NumPy arrays."""
    random = np.random.default_rng(1)

    def normal(*shape):
        return random.standard_normal(shape, "float32")

    def batch():
        match name:
            case "gpt-decode":  # a token, its position, and the prompt's keys and values for each layer
                words, _, width, heads, layers = DISTILGPT2
                past = normal(2 * layers, 1, heads, PROMPT, width // heads)
                return random.integers(words, size=(1, 1)), np.array([PROMPT]), *past
            case "gpt-train":
                text = random.integers(SMALL_GPT.words, size=(4, SMALL_GPT.places + 1))
                return text[:, :-1].copy(), np.arange(SMALL_GPT.places), text[:, 1:].copy()
            case "resnet50-infer" | "mobilenetv2-infer":
                return (normal(1, 3, 224, 224),)
            case "unet-train":
                return normal(4, 3, 96, 96), random.integers(UNET_CLASSES, size=(4, 96, 96))
            case "recommender-train":  # a few items get most of the clicks
                items = (ITEMS * random.random(2048) ** 3).astype("int64")
                return random.integers(USERS, size=2048), items, (normal(2048, 1) > 0).astype("float32")
            case "pinn-train":  # x and t inside the domain, and on its initial edge with the values there
                x, t, edge = random.uniform(-1, 1, (3, 2048, 1)).astype("float32")
                return x, abs(t), edge[:256], 0 * edge[:256], -np.sin(np.pi * edge[:256])
            case "eager-mix":
                return normal(8, 24, 16), random.integers(100, size=(24, 8))

    if name == "minilm-embed":
        return sentences(random)
    pool = [batch() for _ in range(64 if name == "recommender-train" else 4)]
    # Training starts with one batch three times over, so that the checked losses show the updates.
    return itertools.chain(pool[:1] * 3 * name.endswith("train"), itertools.cycle(pool))


def calibration(name):
    """The batches from which a library chooses its int8 ranges."""
    return list(itertools.islice(batches(name), 4))


def stepper(name, call, put, get):
    """The step. `call` is the model or its training step; `put` and `get` convert from and to NumPy."""
    stream = batches(name)

    def once():
        return get(call(*map(put, next(stream))))

    def generate():
        token, position, *past = next(stream)
        past, chosen = list(map(put, past)), []
        for count in range(NEW_TOKENS):
            logits, *past = call(put(token), put(position + count), *past)
            scores = get(logits)
            token = scores.argmax(-1)
            chosen.append(scores.max())
        return np.append(scores, chosen)

    return {"minilm-embed": lambda: np.concatenate([once() for _ in range(4)]), "gpt-decode": generate}.get(name, once)


def burgers(xp, net, grad, x, t, edge_x, edge_t, edge_u):
    """The loss of a physics-informed network for Burgers' equation. `xp` is the library's array module."""
    u = net(xp.concatenate([x, t], axis=1))
    u_x, u_t = grad(u, [x, t])
    (u_xx,) = grad(u_x, [x])
    misfit = net(xp.concatenate([edge_x, edge_t], axis=1)) - edge_u
    return ((u_t + u * u_x - 0.1 * u_xx) ** 2).mean() + (misfit**2).mean()


def eager_mix(xp, table, mixer, x, words):
    """A hand-written recurrent cell on small arrays, as in research code that nobody compiles."""
    state, total = x[:, 0], 0
    for t in range(x.shape[1]):
        gates = (xp.concatenate([x[:, t], table[words[t]], state], axis=1) @ mixer).reshape(-1, 2, 16)
        state = xp.tanh(gates[:, 0]) * 0.5 + gates.sum(axis=1) * 0.1
        total = total + (state[:4] @ state[4:].T).sum()
    return total
