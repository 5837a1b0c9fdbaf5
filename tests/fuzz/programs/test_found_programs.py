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


def test_a_kink_after_a_convolution_with_infinite_weights():
    def layer(x, weight, bias):
        return npx.leaky_relu(npx.convolution(x, weight, bias, kernel=(3, 3), pad=(1, 1), num_filter=2))

    def forward(x, shift, mix, first, first_bias, _, second, second_bias):
        gate = npx.sigmoid(npx.fully_connected(x, mix, shift, num_hidden=5, no_bias=False, flatten=False))
        hidden = layer(gate + x, first, first_bias)
        return [layer(hidden, second, second_bias) + hidden]

    gating = [Input((3, 10, 8, 5)), Input((5,), captured=True), Input((5, 5), scale=0.5)]
    first = [Input((2, 10, 3, 3), fill="special", scale=0.125), Input((2,))]
    second = [Input((2, 2, 3, 3), fill="special", scale=0.25), Input((2,))]
    assert check(forward, [*gating, *first, Input((1, 5)), *second], seed=33)


def test_bfloat16_windows_that_lie_one_element_apart():
    def forward(x, weight):
        return [npx.convolution(x, weight, kernel=(3,), pad=(1,), no_bias=True, num_filter=1)]

    assert check(forward, [Input((2, 1, 32), dtype="bfloat16"), Input((1, 1, 3), dtype="bfloat16")])


def test_the_gradient_of_attention_whose_lines_are_saturated():
    def forward(x, *weights):
        q, k, v = ((x + 2) @ weight.T for weight in weights)
        return [npx.softmax(q @ k.T * 0.25) @ v]

    assert check(forward, [Input((33, 33)), *[Input((8, 33), scale=0.5)] * 3])
