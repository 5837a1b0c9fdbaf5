"""The models in plain Gluon, as a user writes them. Parameters are declared in the order of PyTorch's checkpoint."""

import numpy
import workloads as w
from autodiff.contrib.quantization import quantize_layers

from autodiff import amp, autograd, gluon, init, jit, np, npx
from autodiff.gluon import nn
from autodiff.gluon.model_zoo import vision


def chain(*blocks):
    sequence = nn.HybridSequential()
    sequence.add(*blocks)
    return sequence


class Layer(nn.HybridBlock):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.qkv, self.out = heads, nn.Dense(3 * width, flatten=False), nn.Dense(width, flatten=False)
        self.feed = chain(nn.Dense(4 * width, flatten=False), nn.GELU(), nn.Dense(width, flatten=False))
        self.norm1, self.norm2 = nn.LayerNorm(), nn.LayerNorm()

    def attend(self, x, past=(), visible=None):
        q, k, v = (part.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2) for part in np.split(self.qkv(x), 3, 2))
        if past:
            k, v = np.concatenate([past[0], k], axis=2), np.concatenate([past[1], v], axis=2)
        scores = np.matmul(q, k.swapaxes(2, 3)) / q.shape[3] ** 0.5
        weights = npx.softmax(scores if visible is None else np.where(visible, scores, -1e9))
        return self.out(np.matmul(weights, v).swapaxes(1, 2).reshape(x.shape)), k, v


class Transformer(nn.HybridBlock):
    def __init__(self, words, places, width, heads, layers):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(places, width)
        self.layers, self.norm = chain(*[Layer(width, heads) for _ in range(layers)]), nn.LayerNorm()


class MiniLM(Transformer):
    def forward(self, tokens, mask):
        x = self.norm(self.words(tokens) + self.places(np.arange(tokens.shape[1])))
        visible = mask[:, None, None, :] > 0
        for layer in self.layers:
            x = layer.norm1(x + layer.attend(x, visible=visible)[0])
            x = layer.norm2(x + layer.feed(x))
        mean = (x * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
        return mean / np.linalg.norm(mean, axis=1, keepdims=True)


class GPT(Transformer):
    def output(self, x):
        return np.matmul(x, self.words.weight.data().T)

    def forward(self, tokens, positions, *past):
        x, present = self.words(tokens) + self.places(positions), []
        visible = None if past else positions[:, None] >= positions
        for at, layer in enumerate(self.layers):
            mixed, *cache = layer.attend(layer.norm1(x), past[2 * at : 2 * at + 2], visible)
            x, present = x + mixed, present + cache
            x = x + layer.feed(layer.norm2(x))
        logits = self.output(self.norm(x))
        return (logits, *present) if past else logits


def stage(width):
    return [
        nn.Conv2D(width, 3, padding=1),
        nn.GroupNorm(8),
        nn.SiLU(),
        nn.Conv2D(width, 3, padding=1, groups=width),
        nn.Conv2D(width, 1),
        nn.GroupNorm(8),
        nn.SiLU(),
    ]


class UNet(nn.HybridBlock):
    def __init__(self, width, *deeper):
        super().__init__()
        self.down = chain(*stage(width))
        inner = [UNet(*deeper)] if len(deeper) > 1 else stage(deeper[0])
        self.inner, self.up = chain(nn.MaxPool2D(2), *inner, nn.Conv2DTranspose(width, 2, 2)), chain(*stage(width))

    def forward(self, x):
        x = self.down(x)
        return self.up(np.concatenate([x, self.inner(x)], axis=1))


class Recommender(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.users, self.items = (nn.Embedding(rows, w.FACTORS, sparse_grad=True) for rows in (w.USERS, w.ITEMS))
        self.tower = chain(nn.Dense(256, "relu"), nn.Dense(128, "relu"), nn.Dense(1))

    def forward(self, users, items):
        user, item = self.users(users), self.items(items)
        return self.tower(np.concatenate([user, item, user * item], axis=1))


MODELS = {
    "minilm-embed": lambda: MiniLM(*w.MINILM),
    "gpt-decode": lambda: GPT(*w.DISTILGPT2),
    "gpt-train": lambda: GPT(*w.SMALL_GPT),
    "resnet50-infer": vision.resnet50_v1,
    "mobilenetv2-infer": vision.mobilenet_v2_1_0,
    "recommender-train": Recommender,
    "unet-train": lambda: chain(UNet(*w.UNET_WIDTHS), nn.Conv2D(w.UNET_CLASSES, 1)),
    "pinn-train": lambda: chain(*[nn.Dense(64, "tanh") for _ in range(4)], nn.Dense(1)),
    "eager-mix": lambda: chain(nn.Embedding(100, 16), nn.Embedding(48, 32)),  # only holds the two matrices
}


def quantize(net, name, put):
    """Weights alone for decoding, ranges found at run time for sentences, and calibrated ones for images."""
    if name.endswith("infer"):
        quantize_layers(net, [tuple(map(put, x)) for x in w.calibration(name)], "naive", quantize_mode="smart")
        return
    if name == "gpt-decode":  # only layers are quantised, so the last product becomes one
        layer = nn.Dense(w.DISTILGPT2.words, use_bias=False, flatten=False)
        layer.weight = net.words.weight
        net.output = layer
    quantize_layers(net, weights_only=name == "gpt-decode")


def prepare(contender, name, folder, precision="float32"):
    npx.set_np()
    net = MODELS[name]()
    net.initialize(init.Zero())
    parameters = list(net.collect_params().values())

    def put(x):
        return np.array(x, dtype=x.dtype)

    def get(x):
        return x.asnumpy().astype("float32", copy=False)

    with numpy.load(folder / "weights.npz") as weights:
        for parameter, key in zip(parameters, weights, strict=True):
            parameter.set_data(put(weights[key]))
    if precision == "int8":
        quantize(net, name, put)
    elif precision == "bfloat16":
        amp.init("bfloat16")
    criterion = (
        gluon.loss.SigmoidBCELoss()
        if name == "recommender-train"
        else gluon.loss.SoftmaxCELoss(axis=1 if name == "unet-train" else -1)
    )
    if contender == "autodiff" and name != "eager-mix":
        net.hybridize()
        criterion.hybridize()
    if not name.endswith(("train", "mix")):
        return w.stepper(name, net, put, get)

    def physics(x, t, *edge):
        x.attach_grad()
        t.attach_grad()
        return w.burgers(np, net, lambda y, xs: autograd.grad(y, xs, create_graph=True), x, t, *edge)

    special = {"pinn-train": physics, "eager-mix": lambda *x: w.eager_mix(np, *[p.data() for p in parameters], *x)}
    loss_of = special.get(name, lambda *batch: criterion(net(*batch[:-1]), batch[-1]).mean())
    optimizer, options = ("adamw", {"wd": w.DECAY}) if name == "gpt-train" else ("adam", {"lazy_update": True})
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": w.RATE, "epsilon": w.EPSILON, **options})

    def train(*batch):
        with autograd.record():
            loss = loss_of(*batch)
        loss.backward()
        if name == "eager-mix":
            return parameters[1].grad()
        if name == "gpt-train":
            gluon.utils.clip_global_norm([parameter.grad() for parameter in parameters], 1.0)
        trainer.step(1)
        return loss

    return w.stepper(name, jit(train) if contender == "autodiff-jit" else train, put, get)
