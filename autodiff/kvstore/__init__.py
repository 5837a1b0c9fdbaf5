"""Key-value stores, which sum the values of several devices or of several processes."""

from autodiff.core.errors import ArgumentTypeError, UnsupportedError
from autodiff.kvstore.distributed import DistributedKVStore
from autodiff.kvstore.local import KVStore, total

__all__ = ["KVStore", "create"]

_LOCAL_KINDS = ("local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_DISTRIBUTED_KINDS = ("dist_sync", "dist_device_sync", "dist_sync_device", "horovod")


def create(name: str = "local") -> KVStore:
    """A new store: "local" or "device" for one process, or "dist_sync" for the ranks of an MPI job.

    "dist_device_sync" and "horovod" are other names of "dist_sync". Without a launcher it has one rank.
    """
    if not isinstance(name, str):
        raise ArgumentTypeError(f"kvstore.create: the name must be a string such as 'local', got {name!r}.")
    kind = name.lower()
    if kind in _LOCAL_KINDS:
        return KVStore(kind)
    if kind in _DISTRIBUTED_KINDS:
        return DistributedKVStore(kind)
    if kind.startswith("dist") and "async" in kind:
        raise UnsupportedError(
            f"kvstore {name!r} is not supported: asynchronous updates need a parameter server, and here the ranks "
            "sum their gradients together. Use 'dist_sync'."
        )
    raise UnsupportedError(f"kvstore {name!r} is not supported. Use 'local', 'device' or 'dist_sync'.")
