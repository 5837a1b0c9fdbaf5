"""Small blocks with known results."""

import autodiff as mx


class Apply(mx.gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def compiled(function):
    """`function` as a block that raises rather than run eagerly."""
    block = Apply(function)
    block.hybridize(strict=True)
    return block


def dense(weight):
    """A Dense layer without bias that computes x @ weight.T (NumPy mode)."""
    layer = mx.gluon.nn.Dense(weight.shape[0], in_units=weight.shape[1], use_bias=False)
    layer.initialize()
    layer.weight.set_data(mx.np.array(weight))
    return layer
