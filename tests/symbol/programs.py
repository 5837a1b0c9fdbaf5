"""Programs that run on MXNet, to record fixtures, and on autodiff, to be compared. Each takes the library."""

import numpy as np

EXPRESSIONS = """
    a+b  a-b  a*b  a/b  a%b  a**b  a+1  1-a  a-1  a*2  2/a  a/2  a%2  2%a  a**2  -a  abs(a)  a==b  a!=b  a>b  a>=b  a<b
    a<=b  a==1  a>1  a<=1  S.maximum(a,b)  S.maximum(a,1)  S.minimum(1,a)  S.pow(a,b)  2**a  S.hypot(a,b)
    S.broadcast_add(a,b)  S.broadcast_plus(a,b)  S.elemwise_add(a,b)  S.concat(a,b)  S.Concat(a,b,num_args=2)
    S.reshape(a,(1,))  a.reshape((1,))  a.astype('int32')  a.flatten()  a.sum()  a.transpose()  a.swapaxes(0,1)
    a.split(2)  a.flip(0)  a.clip(0,1)  a.slice_axis(0,0,1)  S.identity(a)  S.zeros((1,))  S.ones(2)  S.full(2,3)
    S.arange(3)  S.eye(2)  S.random.uniform()  S.random.normal(a,b)  S.linalg.gemm2(a,b)  S.linalg_gemm2(a,b)
    S.contrib.BilinearResize2D(a)  S.image.to_tensor(a)  S.split(a,2)  S.SliceChannel(a,1)  S.split_v2(a,2)
    S.stop_gradient(a)  S.make_loss(a)  S.MakeLoss(a)  S.add_n(a,b)  S.ElementWiseSum(a,b)  S.stack(a,b)  S.dot(a)
    S.BatchNorm(a,output_mean_var=True)  S.LayerNorm(a,output_mean_var=True)  S.InstanceNorm(a)  S.moments(a)
    S.RNN(a,state_size=2,num_layers=1,mode='lstm',state_outputs=True)  S.topk(a,ret_typ='both')  S.Dropout(a)
    S.LeakyReLU(a,act_type='prelu')  S.SoftmaxOutput(a,name='softmax')  S.LinearRegressionOutput(a)  S.Crop(a,b)
    S.Embedding(a,input_dim=2,output_dim=3)  S.Deconvolution(a,kernel=(1,1),num_filter=1)  S.softmax(a,use_length=True)
    S.UpSampling(a,scale=2,sample_type='nearest')  S.UpSampling(a,scale=2,sample_type='bilinear',num_filter=2)
    S.FullyConnected(num_hidden=2)  S.FullyConnected(a,num_hidden=2,no_bias=True)  S.contrib.SyncBatchNorm(a,key='k')
    S.SequenceMask(a,use_sequence_length=True)  S.FullyConnected(a,num_hidden=2,name='fc')(a=b*2,name='again')
""".split()  # noqa: SIM905


def draw(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def names(mx, expression):
    with mx.name.NameManager():
        symbol = eval(expression, {"S": mx.sym, "a": mx.sym.var("a"), "b": mx.sym.var("b")})
    return [symbol.list_outputs(), symbol.list_arguments(), symbol.list_auxiliary_states()]


def resnet_names(mx):
    with mx.name.NameManager():
        return mx.gluon.model_zoo.vision.resnet18_v1()(mx.sym.var("data")).get_internals().list_outputs()


def vision_network(mx):
    """The operators of ordinary vision checkpoints, Caffe's included, on (2, 3, 9, 9)."""
    S = mx.sym
    x = S.Pad((S.var("data") - 0.5) * 2, mode="reflect", pad_width=(0, 0, 0, 0, 1, 1, 1, 1))
    x = S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=4, name="conv"), fix_gamma=False, name="norm")
    x = S.LRN(S.LeakyReLU(x, act_type="prelu", name="slope"), nsize=3)
    full = S.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max", pooling_convention="full")
    valid = S.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="avg")
    halves = S.SliceChannel(S.Concat(full, valid), num_outputs=2)
    grown = S.Deconvolution(halves[0], kernel=(4, 4), stride=(2, 2), num_filter=4, num_group=2, name="grow")
    smooth = S.UpSampling(halves[1], scale=2, sample_type="bilinear", num_filter=4, name="up")
    x = S.Crop(grown, x, offset=(1, 1)) + S.Crop(smooth + S.UpSampling(halves[1], scale=2, sample_type="nearest"), x)
    x = S.broadcast_mul(S.L2Normalization(x, mode="channel"), S.SoftmaxActivation(x, mode="channel"))
    x = S.FullyConnected(S.Dropout(S.Flatten(x), p=0), num_hidden=3, name="scores")
    return S.SoftmaxOutput(x, name="softmax")


def fitted(mx):
    """The parameters, score and predictions of a Module after two epochs."""
    S = mx.sym
    x = S.FullyConnected(S.var("data"), S.var("first_weight", lr_mult=0.5), num_hidden=4, name="first")
    x = S.Activation(S.BatchNorm(x, fix_gamma=False, name="norm"), act_type="tanh")
    module = mx.mod.Module(S.SoftmaxOutput(S.FullyConnected(x, num_hidden=3, name="last"), name="softmax"))
    data = mx.io.NDArrayIter(draw(10, 5), np.arange(10) % 3, batch_size=4)
    start = {"first_weight": mx.nd.array(draw(4, 5, seed=1)), "last_weight": mx.nd.array(draw(3, 4, seed=2))}
    settings = {"learning_rate": 0.3, "momentum": 0.9, "wd": 0.01}
    module.fit(data, num_epoch=2, optimizer_params=settings, arg_params=start, allow_missing=True)
    found = {name: x.asnumpy() for part in module.get_params() for name, x in part.items()}
    return found | {"score": np.array(module.score(data, "ce")[0][1]), "predictions": module.predict(data).asnumpy()}


def gluon_network(mx, kind):
    """A block for inputs of shape (2, 4, 3)."""
    nn, rnn = mx.gluon.nn, mx.gluon.rnn
    layers = {
        "mlp": lambda: [nn.Dense(3, activation="relu"), nn.BatchNorm(), nn.Dense(2)],
        "lstm": lambda: [rnn.LSTM(2, num_layers=2, bidirectional=True), nn.Dense(2)],
        "gru": lambda: [rnn.GRU(2, layout="NTC")],
        "groupnorm": lambda: [nn.GroupNorm(2)],
    }
    with mx.name.NameManager():
        net = nn.HybridSequential()
        net.add(*layers[kind]())
    return net


GLUON_KINDS = ("mlp", "lstm", "gru", "groupnorm")


def batches(mx, folder):
    """The rows and the padding of each batch in three epochs of several iterators."""
    rows, table = np.arange(5), f"{folder}/rows.csv"
    np.savetxt(table, rows, "%d")
    iterators = [mx.io.NDArrayIter(rows, rows, 3, last_batch_handle=how) for how in ("pad", "discard", "roll_over")]
    iterators += [mx.io.NDArrayIter(rows, rows, 12), mx.io.CSVIter(data_csv=table, data_shape=(1,), batch_size=3)]
    iterators += [mx.io.ResizeIter(mx.io.NDArrayIter(rows, rows, 3), 3)]
    iterators += [mx.io.PrefetchingIter(mx.io.NDArrayIter({"z": rows, "a": rows * 2}, [rows, rows], 2))]
    found = []
    for iterator in iterators:
        found.append([[desc.name, list(desc.shape)] for desc in iterator.provide_data + iterator.provide_label])
        for _ in range(3):
            found.append([[batch.data[0].asnumpy().ravel().tolist(), batch.pad] for batch in iterator])
            iterator.reset()
    return found
