"""The kernels' PTX assembles for every supported generation, and computes as exactly as the CPU's code."""

import re
import subprocess

import numpy as np
import pytest

from autodiff import primitives as P
from autodiff.backends.cuda import ptx
from autodiff.primitives.promotion import Elementwise
from tests.gpu.emulator import toolkit
from tests.gpu.networks import NETWORKS, trained
from tests.gpu.support import agree, runner

CHIPS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]


@pytest.fixture
def kernels_of(gpu, emulator, monkeypatch):
    """The PTX of each kernel that some work loads."""

    def collect(work):
        forms, kernel = {}, gpu._backend.lowering.kernel
        monkeypatch.setattr(gpu._backend.lowering, "kernel", lambda form: forms.setdefault(form, kernel(form)))
        work()
        assert forms
        return {form: ptx.assembly(form) for form in forms}

    return collect


def assemble(kernels, folder):
    """Assemble them all for each chip, as one file. Gives what ptxas says of their resources."""
    plain = [code for code in kernels.values() if ".global .align" not in code and ".func" not in code]
    bodies = [code[code.index(".address_size 64") + 16 :] for code in plain]
    renamed = [re.sub(r"\bentry(?=\(|_param|\n)|totals", rf"\g<0>{number}", x) for number, x in enumerate(bodies)]
    files = [x for x in kernels.values() if x not in plain]
    files += [plain[0].removesuffix(bodies[0]) + "".join(renamed)] if plain else []
    reports = ""
    for code in files:
        for chip in CHIPS:
            command = [toolkit() / "bin/ptxas", "-v", f"-arch={chip}", "-o", folder / "kernel.cubin", "-"]
            done = subprocess.run(command, input=code, text=True, capture_output=True)
            assert done.returncode == 0, done.stderr
            reports += done.stderr
    return reports


@pytest.mark.parametrize("name", NETWORKS)
def test_the_kernels_of_networks(name, gpu, kernels_of, tmp_path):
    kernels = kernels_of(lambda: trained(name, gpu, optimizer="adam", steps=1))
    assert all(".maxntid" in text for text in kernels.values())
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", assemble(kernels, tmp_path))) == {"0"}
    for form, code in kernels.items():
        source = ptx.kernel_source(form)
        if not ptx._C_FUNCTIONS.search(source):
            assert not re.search(r"\.approx|\.ftz|div\.full|\b(atom|red)\.", code)
            assert "fmuladd" in source or "fma." not in code
            assert not re.search(r"\b(mul|add|sub)\.f(32|64)", code)  # without a rounding mode, ptxas may fuse them


def test_the_kernels_of_random_programs(gpu, kernels_of, tmp_path):
    assert assemble(kernels_of(lambda: agree(range(1000, 1010), gpu)), tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libdevice_has_every_function(dtype, gpu, kernels_of, tmp_path):
    def everything(x, y):
        real = [each for each in P.PRIMITIVES.values() if isinstance(each, Elementwise) and each.domain == "real"]
        unary = [each(x) for each in real if each.vjp and each.vjp.__code__.co_argcount == 3]
        return [*unary, P.hypot(x, y), P.arctan2(x, y), P.power(x, y), P.remainder(x, y)]

    kernels = kernels_of(runner_for(everything, dtype, gpu))
    assert not any(".extern" in code for code in kernels.values())
    assert assemble(kernels, tmp_path)


def runner_for(function, dtype, gpu):
    return lambda: runner(function, [np.ones(3, dtype)] * 2, gpu)
