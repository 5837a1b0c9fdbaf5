"""What moving a file would break without a sign."""

import ast
import functools
import inspect
import pickle
import pickletools
import re
import sys
from pathlib import Path

import autodiff as mx
from autodiff.backends.cpu.kernels import loops, products
from autodiff.backends.cpu.runtime import replay_loop
from autodiff.backends.cuda import generator
from autodiff.compiler.codegen import llvm
from autodiff.core.sources import users_line
from autodiff.engine.operator import OPERATORS

ROOT = Path(__file__).parents[1]

# Pickles are stored data. A module that leaves this list needs an entry in `public_paths.MOVED`.
PICKLED = """
core.devices core.names core.sources engine.array gluon.naming gluon.nn.containers gluon.nn.dense gluon.parameter
gluon.parameter_dict gluon.watched_tables ndarray.ndarray numpy.multiarray tracing.trace_cache tracing.watchers
"""


def test_the_kernel_cache_knows_every_file_that_writes_code():
    ours = [x for name, x in sys.modules.items() if name.startswith("autodiff.") and "__file__" in vars(x)]
    writers = {module for module in ours if "from llvmlite" in inspect.getsource(module)}
    assert {loops, products, generator, replay_loop} & writers
    hashed = set(map(str, llvm.generator_sources()))
    assert {module.__file__ for module in [*writers, loops, products, generator]} <= hashed


def test_an_operators_title_is_the_name_that_users_call_it_by():
    def is_callable(title):
        return callable(functools.reduce(lambda module, name: getattr(module, name, None), title.split("."), mx))

    titles = {operator.title for operator in OPERATORS.values() if operator.__module__.startswith("autodiff")}
    titles -= {"nd.slice_assign", "nd.slice_assign_scalar"}  # which are only methods
    assert {"nd.Convolution", "nd.image.resize", "npx.softmax", "np.random.normal"} <= titles
    assert (
        sorted(title for title in titles if re.fullmatch(r"\w+(\.[a-zA-Z]\w*)+", title) and not is_callable(title))
        == []
    )


def test_blame_falls_on_the_users_line():
    assert users_line().file == __file__


def test_the_modules_that_pickles_name():
    class Tagged(mx.gluon.nn.HybridSequential):
        def __reduce_ex__(self, protocol):
            return dict, (vars(self),)

        def forward(self, x):
            return super().forward(x)

    net = Tagged()
    net.add(mx.gluon.nn.Dense(2, in_units=2), mx.gluon.nn.HybridSequential())
    net.initialize()
    net.hybridize()
    words = [word for _, word, _ in pickletools.genops(pickle.dumps([net, mx.np.ones(1)])) if isinstance(word, str)]
    assert {word.removeprefix("autodiff.") for word in words if word.startswith("autodiff.")} == set(PICKLED.split())


def imports_in(folder):
    """Each file under `folder`, with each name that it imports."""
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(ROOT).as_posix(), prefix + alias.name


def test_no_helper_is_imported_from_a_test_module():
    imports = [*imports_in("tests"), *imports_in("tools")]
    importers = {file for file, name in imports if re.match(r"tests\.(\w+\.)*test_", name)}
    assert importers == {"tests/gpu/test_numerics.py"}  # which repeats the CPU's tests


def test_tools_and_tests_import_each_other_in_no_circle():
    # Recorders run the programs of tests/symbol on MXNet, where tests.support cannot be imported.
    shared = ("tests.support.", "tests.operators.record", "tests.symbol.programs")
    assert not [name for _, name in imports_in("tools") if name.startswith("tests.") and not name.startswith(shared)]
    tests_of_tools = ("tests/tools/test_", "tests/release/test_", "tests/test_notebooks.py")
    importers = {file for file, name in imports_in("tests") if name.startswith("tools.")}
    assert not [file for file in importers if not file.startswith(tests_of_tools)]
