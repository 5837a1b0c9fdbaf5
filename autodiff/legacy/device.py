"""Devices under the names of both generations; this module is also `context`."""

from autodiff.core.devices import Device, cpu, cpu_pinned, current_device, gpu, gpu_memory_info, num_gpus

__all__ = [
    "Context",
    "Device",
    "cpu",
    "cpu_pinned",
    "current_context",
    "current_device",
    "gpu",
    "gpu_memory_info",
    "num_gpus",
]

Context, current_context = Device, current_device
