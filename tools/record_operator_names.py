"""Record which operators the installed MXNet has, and which attributes each requires, for the JSON writer.

Run it once with MXNet 1.9.1 and once with 2.0.0b1: `python tools/record_operator_names.py`.
"""

import ctypes
import json
import pathlib
import re

import mxnet
from mxnet.base import _LIB

TARGET = pathlib.Path(__file__).parent.parent / "autodiff/symbol/mxnet_operators.json"
NEVER_WRITTEN = re.compile("backward|_sparse_(?!retain|adagrad)|quantiz|_dgl_|mkldnn|onednn|intgemm")


def required_attributes(name):
    handle, count, texts = ctypes.c_void_p(), ctypes.c_uint(), [ctypes.c_char_p() for _ in range(4)]
    names, kinds, helps = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
    _LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle))
    _LIB.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, (*texts[:2], count, names, kinds, helps, *texts[2:])))
    required = {names[at].decode() for at in range(count.value) if kinds[at].endswith(b"required")}
    return " ".join(sorted(required | ({texts[2].value.decode()} if texts[2].value else set())))


count, listed = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
_LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(listed))
operators = [name for at in range(count.value) if not NEVER_WRITTEN.search(name := listed[at].decode())]
table = json.loads(TARGET.read_text()) if TARGET.exists() else {}
table[mxnet.__version__] = {name: required_attributes(name) for name in operators}
TARGET.write_text(json.dumps(table, sort_keys=True) + "\n")
