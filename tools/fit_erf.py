"""Print the polynomials behind the vector erf in autodiff/compiler/codegen/vector_math.py. Needs mpmath."""

from mpmath import chebyfit, erf, erfc, log, mp, mpf, sqrt

mp.dps = 40


def show(name, function, interval, terms):
    coefficients, error = chebyfit(function, interval, terms, error=True)
    print(f"{name} = {tuple(float(c) for c in reversed(coefficients))}  # error {float(error):.1e}")


for bits, limit, near, far in ((32, 4, 7, 9), (64, 6, 13, 27)):
    middle = mpf(1 + limit) / 2
    show(f"near{bits}", lambda z: erf(sqrt(z)) / sqrt(z) - 1, [mpf("1e-30"), 1], near)
    show(f"far{bits}", lambda t, m=middle: log(erfc(t + m)) + (t + m) ** 2, [1 - middle, limit - middle], far)
