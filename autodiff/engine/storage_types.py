"""Moving an array between dense and sparse storage, and the operators whose attributes choose the storage."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Annotated, Any, TypeAlias

from autodiff.core.device_arrays import Backend
from autodiff.core.devices import Device, usable
from autodiff.core.errors import MXNetError, UnsupportedError
from autodiff.core.modes import modes
from autodiff.core.sparse_data import STORAGES, SparseData, as_stored, storage_type
from autodiff.engine.array import LEGACY, SPARSE_TYPES, Array, Dialect
from autodiff.engine.attributes import Parsed
from autodiff.engine.operator import OPERATORS, Operator, Traits, title_for, write_out
from autodiff.engine.signature import Attrs
from autodiff.engine.sparse_gradients import SparseEntry, cotangent_for
from autodiff.engine.tape import ZERO, Cotangents, Leaf, Link

COMPUTES_SPARSELY = "computes with a sparse array"  # why a trace ends


StorageType: TypeAlias = Annotated[str, Parsed(storage_type, "'default', 'row_sparse' or 'csr'")]


def array_over(data: Any, device: Device, link: Link | None = None, dialect: Dialect = LEGACY) -> Any:
    """An array over `data`: of the class of its storage if that is sparse, and else of `dialect`."""
    kind = SPARSE_TYPES[data.stype] if isinstance(data, SparseData) else dialect.array_type
    return kind(data, device, link)


def sparse_array(data: Any, device: Any) -> Any:
    """A new array over sparse `data`. No trace can hold one."""
    if modes.tracer is not None:
        modes.tracer.materialize(COMPUTES_SPARSELY)
    if modes.tracer is not None:
        raise UnsupportedError("a Symbol cannot hold a sparse array. Use sym.var with stype, or cast_storage.")
    return array_over(data, usable(device))


def sparse_zeros(stype: str, shape: Any, dtype: Any, device: Any, out: Any = None, name: str | None = None) -> Any:
    """`nd.zeros` in a sparse storage."""
    try:
        attrs = OPERATORS["_zeros"].signature.bind((shape, dtype), {})[1]
        zeros = sparse_array(STORAGES[stype].zeros(attrs["shape"], attrs["dtype"]), device)
        return zeros if out is None else write_out(out, zeros)
    except MXNetError as error:
        raise error.within("nd.zeros") from None


class StorageCast(SparseEntry):
    """The same elements in another storage. The gradient is the same too, for zeros that are not stored as well."""

    __slots__ = ("backend",)

    def __init__(self, source: Link, stype: str, backend: Backend) -> None:
        super().__init__(OPERATORS["cast_storage"], {"stype": stype}, [source], ())
        self.backend = backend

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """The cotangent, in a storage that the source takes."""
        if cotangents[0] is ZERO or create_graph:
            return cotangents
        return {0: cotangent_for(self.sources[0], cotangents[0][0], self.backend)}


def restored(array: Array, data: Any, dialect: Dialect = LEGACY) -> Any:
    """An array over `data`, the elements of `array` in another storage, through which gradients reach `array`."""
    result = array_over(data, array._device, dialect=dialect)
    if modes.recording and array._link is not None:
        result._link = (StorageCast(array._link, result.stype, array._device._backend), 0)
    return result


def in_storage(array: Any, stype: str) -> Any:
    """`array` itself if it has the storage `stype`, or else a recorded copy that has."""
    if array.stype == stype:
        return array
    return restored(array, as_stored(array._buffer(COMPUTES_SPARSELY), stype))


class StorageOperator(Operator):
    """An operator with an attribute that, if it is set, names the storage of the result. Its body is dense."""

    def __init__(self, name: str, body: Callable[..., Any], attribute: str, traits: Traits) -> None:
        super().__init__(name, LEGACY, body, title_for(body), traits)
        self.attribute = attribute

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Apply it. Only a call that names no storage may be remembered as one Program."""
        if not any(type(item) is str for item in (*args, *kwargs.values())):
            return super().__call__(*args, **kwargs)
        try:
            return self._call_afresh(args, kwargs, (), [])
        except MXNetError as error:
            raise error.within(self.title) from None

    def apply(self, inputs: list[Any], attrs: Attrs, device: Device | None = None, name: str | None = None) -> Any:
        """Call with bound arguments."""
        result = super().apply(inputs, attrs, device, name)
        if attrs[self.attribute] is None or not isinstance(result, Array):
            return result
        return in_storage(result, attrs[self.attribute])


def storage_operator(name: str, attribute: str, **traits: Any) -> Callable[[Any], Operator]:
    """Declare a legacy operator whose `attribute` names the storage of its result."""
    return lambda body: StorageOperator(name, body, attribute, Traits(**traits))
