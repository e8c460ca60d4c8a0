"""Compiles Triton and Gluon kernels for gfx1250, and runs them on CPU tensors, on the simulator."""

from collections.abc import Collection

__all__ = ["disable", "enable"]


def enable(strict: bool = False, allow: Collection[str] = ()) -> None:
    """From now on, every kernel that Triton launches runs on the simulator.

    A launch in which the checker finds an error raises `tdm.sim.KernelError`, which names the
    lines of the kernel's source. A warning is a `tdm.sim.KernelWarning`, or with `strict` an error.
    Findings whose id is in `allow` are passed over. It needs the packages triton and torch.
    """
    from . import _triton_driver

    _triton_driver.activate(strict, frozenset(allow))


def disable() -> None:
    """Gives Triton back the driver that it had before `enable`."""
    from . import _triton_driver

    _triton_driver.deactivate()
