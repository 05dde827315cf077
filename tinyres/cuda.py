"""Questions for the GPU."""

from .core import backend

__all__ = ["is_available", "synchronize"]


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    try:
        backend.module_for("cuda")
    except RuntimeError:
        return False
    return True


def synchronize() -> None:
    """Wait for the GPU to finish. Its work is queued, so a clock read before this is too early."""
    backend.module_for("cuda").cuda.Device().synchronize()
