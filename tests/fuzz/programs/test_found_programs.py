"""Programs that the fuzzer once found wrong, shrunk."""

from autodiff import np, npx
from tests.fuzz.programs.checking import Input, check


def test_a_reshape_that_needs_a_copy_and_is_bound_for_a_strided_place():
    def forward(x, y):
        return [np.concatenate([np.tanh(x).transpose((0, 2, 1)).reshape((6, 4)), y], 1)]

    assert check(forward, [Input((3, 4, 2)), Input((6, 4))], passes=True)


def test_a_weight_that_the_used_result_of_a_loop_does_not_need():
    def forward(x, weight, start):
        _, (_, last) = npx.foreach(lambda item, states: (item, [states[0] * weight, item * 2]), x, [start, start])
        return [last]

    assert check(forward, [Input((3, 2)), Input((2,), captured=True), Input((2,))])


def test_an_infinity_in_the_unused_last_state_of_a_loop():
    def forward(x, weight, start):
        return [npx.foreach(lambda item, state: (state * 2, state * weight * (item / 0)), x, start)[0]]

    assert check(forward, [Input((1, 2)), Input((2,), captured=True), Input((2,))], widen=True, passes=True)


def test_a_pooling_window_that_holds_only_padding():
    def forward(x):
        return [npx.pooling(x, kernel=(3, 1), stride=(3, 1), pad=(1, 1), pool_type="max")]

    assert check(forward, [Input((2, 2, 3, 5))], widen=True)
