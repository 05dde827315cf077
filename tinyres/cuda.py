"""Questions for the GPU."""

from .core import backend, random
from .missing import refuse_with_advice

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all", "synchronize"]
__all__ += ["empty_cache", "memory_allocated"]


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    try:
        backend.cupy_with_gpu()
    except RuntimeError:
        return False
    return not backend.cuda_means_cpu


def device_count() -> int:
    """The GPUs that tinyres can use: one at most."""
    return int(is_available())


def manual_seed(seed: int) -> None:
    """One generator serves both devices, so this seeds both. Without a GPU it does nothing."""
    if is_available():
        random.manual_seed(seed)


manual_seed_all = manual_seed


def synchronize() -> None:
    """Wait for the GPU to finish. Its work is queued, so a clock read before this is too early."""
    if not backend.cuda_means_cpu:
        backend.module_for("cuda").cuda.Device().synchronize()


def empty_cache() -> None:
    if is_available():
        backend.module_for("cuda").get_default_memory_pool().free_all_blocks()


def memory_allocated() -> int:
    """The bytes that arrays take up on the GPU."""
    if not is_available():
        return 0
    return backend.module_for("cuda").get_default_memory_pool().used_bytes()


refuse_with_advice(globals())
