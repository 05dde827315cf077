"""How newer PyTorch programs ask for their device."""

from .core.backend import Device
from .cuda import is_available

__all__ = ["current_accelerator", "is_available"]


def current_accelerator(check_available: bool = False) -> Device | None:
    return Device("cuda") if is_available() else None
