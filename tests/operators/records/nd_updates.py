from tests.ndarray.update_cases import SINGLE
from tests.ndarray.update_results import first_result
from tests.operators.record import Call, Record
from tests.support import values

for name, (arrays, settings) in SINGLE.items():
    expected = first_result(name)
    Record(
        f"nd.{name}",
        lambda *_, expected=expected, **__: expected,
        [Call(*arrays, **settings)],
        [(Call(arrays[0], values(5), *arrays[2:], **settings), r"has shape \(5,\)")],
        dtype=expected.dtype,
        derivatives=0,
    )
