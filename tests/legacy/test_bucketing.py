"""BucketingModule. Its trajectory is among the recorded scenarios of training."""

from functools import partial

import autodiff as mx
from autodiff import sym
from tests.support import assert_close, refuses
from tests.training.scenarios import bucket_batch, bucket_graph

GRAPH = partial(bucket_graph, mx)
SHAPES = [("data", (4, 4))], [("softmax_label", (4,))]


class Batches(list):
    provide_data, provide_label = SHAPES

    def reset(self):
        pass


def test_fit_save_and_load(tmp_path):
    module, batches = mx.mod.BucketingModule(GRAPH, 4), Batches(bucket_batch(mx, length) for length in (2, 4))
    module.fit(batches, batches, num_epoch=2)
    module.save_checkpoint(tmp_path / "net", 2)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["net-0002.params", "net-2-symbol.json", "net-4-symbol.json"]
    loaded = mx.mod.BucketingModule.load(tmp_path / "net", 2, GRAPH, 4)
    loaded.bind(*SHAPES, for_training=False)
    batches.append(bucket_batch(mx, 3))
    assert_close(loaded.predict(batches), module.predict(batches).asnumpy())
    assert loaded.data_shapes[0].shape == (4, 3) and loaded.symbol.list_outputs() == ["softmax_output"]


def weighted(key):
    """The data times each weight that the key names, with a gradient of 1 for `a` and of 10 for `b`."""
    terms = [sym.var(name, shape=(1,)) * {"a": 1, "b": 10, "c": 0}[name] for name in key]
    return sym.MakeLoss(sym.var("data") * sym.add_n(*terms)), ["data"], None


def step(module, key):
    module.forward_backward(mx.io.DataBatch([mx.nd.ones(1)], bucket_key=key, provide_data=[("data", (1,))]))
    module.update()


def test_optimizer_states_follow_names_in_any_order():
    module = mx.mod.BucketingModule(weighted, "ab")
    module.bind([("data", (1,))])
    module.set_params({"a": mx.nd.zeros(1), "b": mx.nd.zeros(1)}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 1, "momentum": 0.5})
    for key in "ab", "ba", "b":
        step(module, key)
    assert {name: x.item() for name, x in module.get_params()[0].items()} == {"a": -2.5, "b": -42.5}
    with refuses(ValueError, r"\['c'\], which the default bucket lacks"):
        step(module, "ac")
