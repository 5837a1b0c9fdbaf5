"""Record arrays and a Symbol as MXNet pickles them. Run it once with MXNet 1.9.1 and once with 2.0.0b1:

python tools/record_pickles.py
"""

import pickle
from pathlib import Path

import mxnet as mx

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"


def main():
    things = {"nd": mx.nd.array([[1, 2], [3, 4]], dtype="int32"), "symbol": mx.sym.var("x") * 2}
    with mx.util.np_shape(True):
        things |= {"np": mx.np.array([1.5, 2], dtype="float64"), "scalar": mx.np.array(3.0)}
    (FIXTURES / f"pickled_v{mx.__version__[0]}.pkl").write_bytes(pickle.dumps(things, protocol=2))


if __name__ == "__main__":
    main()
