"""Ways to damage a file. Each takes a `random.Random` and the file's bytes, and gives other bytes."""

import gzip
import io
import json
import re
import struct
import tarfile
import zipfile
import zlib

from autodiff.engine.operator import OPERATORS

_NUMBERS = [0, 1, 2, 3, -1, -2, 7, 33, 255, 2**16, 2**29, 2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, 2**63]
_WORDS = [
    "", " ", "None", "True", "False", "nan", "inf", "1e999", "0.5", "-0.5", "()", "(0,)", "(-1,)", "(1, 1)", "(0, 0)",
    "(2, 2, 2)", "(-2, -3, -4)", "(None, 1)", "(1000000, 1000000)", "[[", "[]", "{}", "float16", "int8", "bool", "O",
    "float64", "lstm", "NHWC", "\0", "é", "²", '"', "9" * 5000, "(" * 300, '["constant", {"value": "x"}]', '[1, 2]',
]  # fmt: skip
_VALUES = [None, True, 0.5, float("inf"), [], {}, [[]], [[0, 0]], [[0, 5, 0]], {"list": 1}, {"tuple": []}, "\ud800"]


def _word(random):
    return str(random.choice(_NUMBERS if random.random() < 0.5 else _WORDS))


def anywhere(random, content):
    """One change that knows no format. Headers come first, so early bytes are favoured."""
    at = random.randint(0, min(len(content), random.choice([64, 256, len(content), len(content)])))
    end, kind = at + random.choice([1, 2, 4, 8, 40]), random.randrange(9)
    if kind < 4:  # a length, a count or a code
        width, at = random.choice([1, 2, 4, 4, 8, 8]), at - at % random.choice([1, 4])
        number = random.choice(_NUMBERS) % 256**width
        return content[:at] + number.to_bytes(width, "big" if kind == 0 else "little") + content[at + width :]
    flipped = bytes(x ^ 1 << random.randrange(8) for x in content[at : at + 1]) + content[at + 1 : end]
    middle = [flipped, random.randbytes(end - at), b"", content[at:end] * random.choice([2, 50]), None][kind - 4]
    return content[:at] if middle is None else content[:at] + middle + content[end:]


def in_text(random, content):
    """Another number or word, or another separator."""
    tokens = list(re.finditer(rb"[\w.<|+-]+|[\t\n,()]", content[:4000]))
    if not tokens or random.random() < 0.25:
        return anywhere(random, content)
    token = random.choice(tokens)
    new = _word(random) if random.random() < 0.8 else random.choice("\t\n\r,;\ufeff")
    return content[: token.start()] + new.encode() + content[token.end() :]


def _places(tree):
    """Every (container, key) in a JSON tree."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(value)


def in_json(random, content):
    """A value removed, or replaced by a strange one or by another from the same file."""
    tree = json.loads(content)
    places = list(_places(tree))
    (owner, key), (other, other_key), kind = random.choice(places), random.choice(places), random.randrange(5)
    if kind == 0:
        del owner[key]
    else:
        similar = _word(random) if isinstance(owner[key], str) else random.choice(_NUMBERS)
        owner[key] = [random.choice(_VALUES), json.loads(json.dumps(other[other_key])), similar, similar][kind - 1]
    return json.dumps(tree).encode()


def in_graph(random, content):
    """A call with another operator, attribute or input, which is still well formed and so reaches shape inference."""
    if random.random() < 0.35:
        return random.choice([in_json, in_json, in_text])(random, content)
    tree = json.loads(content)
    node = random.choice([owner for owner, key in _places(tree) if key == "op"])
    attrs, kind = node.setdefault("attrs", {}), random.randrange(6)
    if node["op"] == "null":
        attrs[random.choice(["__shape__", "__dtype__", "__init__", "__lr_mult__", "__fixed_shape__"])] = _word(random)
    elif kind == 0:
        node["inputs"][random.randint(0, 2) : random.randint(0, 3)] = [[random.randrange(8), random.choice([0, 0, 1])]]
    elif kind < 3:
        node["op"] = random.choice(sorted(OPERATORS))
        signature = OPERATORS[node["op"]].signature
        node["attrs"] = {key: random.choice(["1", "2", "(1, 1)", _word(random)]) for key in signature.required}
        node["inputs"] = (node["inputs"][:1] * 9)[: len(signature.required_inputs) or bool(signature.variadic)]
    else:
        known = OPERATORS[node["op"]].signature.parsers if node["op"] in OPERATORS else ()
        attrs[random.choice([*attrs, *known, "axis"])] = _word(random)
    return json.dumps(tree).encode()


def in_npy(random, content):
    """A changed header whose stated length is still right."""
    if random.random() < 0.4:
        return anywhere(random, content)
    end = 10 + int.from_bytes(content[8:10], "little")
    header = in_text(random, content[10:end])
    return content[:8] + struct.pack("<H", len(header)) + header + content[end:]


def in_zip(random, content):
    """A changed member in an archive whose checksums are right."""
    if random.random() < 0.4:
        return anywhere(random, content[::-1])[::-1]  # the directory is at the end
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, stream = random.choice(list(members)), io.BytesIO()
    members[name] = in_npy(random, members[name]) if random.random() < 0.8 else random.choice(list(members.values()))
    with zipfile.ZipFile(stream, "w", random.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, archive.compression)
    return stream.getvalue()


def zipped(name):
    """The mutation that damages a text before or after it becomes the member `name`."""

    def mutation(random, content):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text = archive.read(name)
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo(name), in_text(random, text), archive.compression)
        return random.choice([stream.getvalue(), anywhere(random, content), anywhere(random, content[::-1])[::-1]])

    return mutation


def in_states(random, content):
    """A changed tree under a checksum that is right."""
    end = 24 + int.from_bytes(content[16:24], "little")
    text = random.choice([in_json, in_json, in_text])(random, content[24:end])
    body = text + content[end:]
    return content[:12] + struct.pack("<IQ", zlib.crc32(body), len(text)) + body


def in_safetensors(random, content):
    end = 8 + int.from_bytes(content[:8], "little")
    text = in_json(random, content[8:end])
    return struct.pack("<Q", len(text)) + text + content[end:]


def gzipped(random, content):
    """Damage before or after compression."""
    if random.random() < 0.5:
        return anywhere(random, gzip.compress(content, 1, mtime=0))
    return gzip.compress(anywhere(random, content), 1, mtime=0)


def in_tar(random, content):
    """A first member of another size or type, under a checksum that is right."""
    member = tarfile.TarInfo.frombuf(content[:512], "utf-8", "strict")
    member.size, member.type = random.choice([member.size, *_NUMBERS]), random.choice(b"0000125LSxg").to_bytes()
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + content[512:], 1, mtime=0)
