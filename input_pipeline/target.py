"""Which kind of device a program is being traced for, so that it can take the faster way."""

import jax


def on_cpu() -> bool:
    """Callers give the same results either way, so a wrong guess would cost only speed.

    `jax.lax.platform_dependent` would trace and differentiate both ways, at every start.
    """
    return _device_kind() == "cpu"


def _device_kind() -> str:
    """That of the surrounding `shard_map` or `pmap`, or else the default one."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device.device_kind if device else jax.default_backend()
