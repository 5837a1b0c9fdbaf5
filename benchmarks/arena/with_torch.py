"""The models in PyTorch, with its faster CPU settings. It also writes the seeded checkpoint and the export."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import workloads as w
from torch import nn
from torch.nn import functional as F


class Layer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.qkv, self.out = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def attend(self, x, past=(), **masking):
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2))
        if past:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        return self.out(F.scaled_dot_product_attention(q, k, v, **masking).transpose(1, 2).flatten(2)), k, v


class Transformer(nn.Module):
    def __init__(self, words, places, width, heads, layers):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(places, width)
        self.layers, self.norm = nn.ModuleList(Layer(width, heads) for _ in range(layers)), nn.LayerNorm(width)


class MiniLM(Transformer):
    def forward(self, tokens, mask):
        x = self.norm(self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device)))
        padding = (mask[:, None, None, :] - 1) * 1e9
        for layer in self.layers:
            x = layer.norm1(x + layer.attend(x, attn_mask=padding)[0])
            x = layer.norm2(x + layer.feed(x))
        return F.normalize((x * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True))


class GPT(Transformer):
    def forward(self, tokens, positions, *past):
        x, present = self.words(tokens) + self.places(positions), []
        for at, layer in enumerate(self.layers):
            mixed, *cache = layer.attend(layer.norm1(x), past[2 * at : 2 * at + 2], is_causal=len(past) == 0)
            x, present = x + mixed, present + cache
            x = x + layer.feed(layer.norm2(x))
        logits = F.linear(self.norm(x), self.words.weight)
        return (logits, *present) if past else logits


class Residual(nn.Module):
    def __init__(self, body, shortcut=()):
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


def conv_bn(inputs, outputs, size=1, stride=1, act=None, groups=1, bias=False):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=bias)
    return [conv, nn.BatchNorm2d(outputs, momentum=1.0), *([act(inplace=True)] if act else [])]


def resnet50():
    """Gluon's resnet50_v1."""
    layers, inputs = [*conv_bn(3, 64, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for width, repeats, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for stride in [first_stride] + [1] * (repeats - 1):
            body = [
                *conv_bn(inputs, width, 1, stride, nn.ReLU, bias=True),
                *conv_bn(width, width, 3, 1, nn.ReLU),
                *conv_bn(width, 4 * width, bias=True),
            ]
            shortcut = conv_bn(inputs, 4 * width, 1, stride) if inputs != 4 * width else []
            layers, inputs = [*layers, Residual(body, shortcut), nn.ReLU(inplace=True)], 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))


def mobilenetv2():
    """Gluon's mobilenetv2_1.0."""
    layers, inputs = conv_bn(3, 32, 3, 2, nn.ReLU6), 32
    for outputs, repeats, first_stride in zip(
        [16, 24, 32, 64, 96, 160, 320], [1, 2, 3, 4, 3, 3, 1], [1, 2, 2, 2, 1, 2, 1], strict=True
    ):
        for stride in [first_stride] + [1] * (repeats - 1):
            wide = inputs * (1 if outputs == 16 else 6)
            body = [
                *conv_bn(inputs, wide, act=nn.ReLU6),
                *conv_bn(wide, wide, 3, stride, nn.ReLU6, groups=wide),
                *conv_bn(wide, outputs),
            ]
            layers, inputs = layers + ([Residual(body)] if inputs == outputs else body), outputs
    return nn.Sequential(
        *layers,
        *conv_bn(320, 1280, act=nn.ReLU6),
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(1280, 1000, 1, bias=False),
        nn.Flatten(),
    )


def stage(inputs, width):
    return [
        nn.Conv2d(inputs, width, 3, padding=1),
        nn.GroupNorm(8, width),
        nn.SiLU(),
        nn.Conv2d(width, width, 3, padding=1, groups=width),
        nn.Conv2d(width, width, 1),
        nn.GroupNorm(8, width),
        nn.SiLU(),
    ]


class UNet(nn.Module):
    def __init__(self, inputs, width, *deeper):
        super().__init__()
        self.down = nn.Sequential(*stage(inputs, width))
        inner = [UNet(width, *deeper)] if len(deeper) > 1 else stage(width, deeper[0])
        self.inner = nn.Sequential(nn.MaxPool2d(2), *inner, nn.ConvTranspose2d(deeper[0], width, 2, 2))
        self.up = nn.Sequential(*stage(2 * width, width))

    def forward(self, x):
        x = self.down(x)
        return self.up(torch.cat([x, self.inner(x)], 1))


def mlp(act, *widths):
    return nn.Sequential(*[x for a, b in pairwise(widths) for x in (nn.Linear(a, b), act())][:-1])


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = (nn.Embedding(rows, w.FACTORS, sparse=True) for rows in (w.USERS, w.ITEMS))
        self.tower = mlp(nn.ReLU, 3 * w.FACTORS, 256, 128, 1)

    def forward(self, users, items):
        user, item = self.users(users), self.items(items)
        return self.tower(torch.cat([user, item, user * item], 1))


MODELS = {
    "minilm-embed": lambda: MiniLM(*w.MINILM),
    "gpt-decode": lambda: GPT(*w.DISTILGPT2),
    "gpt-train": lambda: GPT(*w.SMALL_GPT),
    "resnet50-infer": resnet50,
    "mobilenetv2-infer": mobilenetv2,
    "unet-train": lambda: nn.Sequential(UNet(3, *w.UNET_WIDTHS), nn.Conv2d(w.UNET_WIDTHS[0], w.UNET_CLASSES, 1)),
    "recommender-train": Recommender,
    "pinn-train": lambda: mlp(nn.Tanh, 2, 64, 64, 64, 64, 1),
    "eager-mix": lambda: nn.ParameterList([torch.randn(100, 16), torch.randn(48, 32) / 7]),
}


def quantized(net, name):
    if name.endswith("infer"):
        sys.exit("skipped: PyTorch's int8 convolutions need a model that is rewritten for them")
    return torch.ao.quantization.quantize_dynamic(net.eval(), {nn.Linear}, torch.qint8)


def prepare(contender, name, folder, device="cpu", images=torch.channels_last, precision="float32"):
    net = MODELS[name]()
    with np.load(folder / "weights.npz") as weights:
        for key in weights:
            net.state_dict()[key].copy_(torch.from_numpy(weights[key]))
    net, compiled = net.to(device, memory_format=images), contender == "torch-compile"
    if precision == "int8":
        net = quantized(net, name)
    autocast = torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")

    def put(x):
        x = torch.from_numpy(x).to(device)
        return x.contiguous(memory_format=images) if x.ndim == 4 and name != "gpt-decode" else x

    def get(x):
        return x.float().cpu().numpy()

    if not name.endswith(("train", "mix")):
        torch.set_grad_enabled(False)
        options = {"fullgraph": True, "dynamic": isinstance(net, Transformer), "options": {"freezing": True}}
        autocast.__enter__()  # for good, so that the rounded weights are kept between steps
        return w.stepper(name, torch.compile(net.eval(), **options) if compiled else net.eval(), put, get)

    def grad(y, xs):
        return torch.autograd.grad(y, xs, torch.ones_like(y), create_graph=True)

    loss_of = {
        "gpt-train": lambda x, positions, y: F.cross_entropy(net(x, positions).flatten(0, 1), y.flatten()),
        "unet-train": lambda x, y: F.cross_entropy(net(x), y),
        "recommender-train": lambda users, items, y: F.binary_cross_entropy_with_logits(net(users, items), y),
        "pinn-train": lambda x, t, *edge: w.burgers(torch, net, grad, x.requires_grad_(), t.requires_grad_(), *edge),
        "eager-mix": lambda *batch: w.eager_mix(torch, *net, *batch),
    }[name]
    loss_of = torch.compile(loss_of, fullgraph=True) if compiled else loss_of
    adam = {"lr": w.RATE, "eps": w.EPSILON}
    if name == "recommender-train":
        optimizers = [
            torch.optim.SparseAdam([net.users.weight, net.items.weight], **adam),
            torch.optim.Adam(net.tower.parameters(), **adam, fused=True),
        ]
    else:
        decay = w.DECAY * (name == "gpt-train")
        optimizers = [torch.optim.AdamW(net.parameters(), **adam, weight_decay=decay, fused=True)]

    def train(*batch):
        net.zero_grad()
        with autocast:
            loss = loss_of(*batch)
        loss.backward()
        if name == "eager-mix":
            return net[1].grad
        if name == "gpt-train":
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.step()
        return loss.detach()

    return w.stepper(name, train, put, get)


@torch.no_grad()
def write_weights(name, folder, onnx=False):
    torch.manual_seed(0)
    net, example = MODELS[name](), tuple(map(torch.tensor, next(w.batches(name))))
    for module in net.modules():
        if isinstance(module, nn.Embedding):
            module.weight.mul_(0.05)
        elif isinstance(module, nn.LayerNorm | nn.GroupNorm | nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.0)
            module.bias.normal_(0, 0.1)
    if name.endswith("infer"):
        net(*example)  # gives batch normalisation true statistics, so that activations neither vanish nor explode
    np.savez(folder / "weights.npz", **{key: x.numpy() for key, x in net.state_dict().items() if x.ndim})
    if onnx:
        free = torch.export.Dim.DYNAMIC
        shapes = {"minilm-embed": [{0: free, 1: free}] * 2, "gpt-decode": [{}, {}, ({2: free},) * (len(example) - 2)]}
        torch.onnx.export(net.eval(), example, folder / "model.onnx", dynamic_shapes=shapes.get(name))


if __name__ == "__main__":
    name, folder, onnx = sys.argv[1], Path(sys.argv[2]), "--onnx" in sys.argv
    if not (folder / ("model.onnx" if onnx else "weights.npz")).exists():
        write_weights(name, folder, onnx)
