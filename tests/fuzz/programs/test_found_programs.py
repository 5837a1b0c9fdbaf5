"""Programs that the fuzzer once found wrong, shrunk."""

from autodiff import np
from tests.fuzz.programs.checking import Input, check


def test_a_reshape_that_needs_a_copy_and_is_bound_for_a_strided_place():
    def forward(x, y):
        return [np.concatenate([np.tanh(x).transpose((0, 2, 1)).reshape((6, 4)), y], 1)]

    assert check(forward, [Input((3, 4, 2)), Input((6, 4))], passes=True)
