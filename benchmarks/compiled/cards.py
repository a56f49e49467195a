"""NVIDIA cards, described well enough for XLA to compile for them where there is none."""

from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from input_pipeline import UserError

_JAX_TAKES = 0.75  # of a card's memory, by default
_OPTIONS = {
    # With no card nothing is autotuned, and Triton's default tiles fail on the largest products.
    "xla_gpu_enable_triton_gemm": False,
    # These save time inside each kernel's compilation, and change nothing that is counted.
    "xla_backend_optimization_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
}


class Card(NamedTuple):
    """From NVIDIA's specifications. The rates are what a good kernel reaches, not the peaks."""

    name: str
    capability: tuple[int, int]
    processors: int
    threads: int  # of one processor, as are the next two
    float_units: int
    shared_kib: int
    cache_mib: int
    gigahertz: float
    memory: float  # bytes
    bytes_per_second: float
    link_bytes_per_second: float  # to the other cards, one way
    flops: dict[str, float]  # of matrix products, by XLA's name for their inputs' type

    @property
    def room(self) -> float:
        return _JAX_TAKES * self.memory

    def devices(self, count: int = 1) -> list[jax.Device]:
        """They serve for a mesh, and for compiling. Nothing can run on them."""
        try:
            found = topologies.get_topology_desc(
                platform="cuda", target_config=self._description(), topology=f"1x1x{count}"
            )
        except NotImplementedError:
            raise UserError(
                "Compiling for a GPU needs JAX's CUDA plugin, which is for Linux. Install it with "
                '`pip install -c constraints.txt ".[cuda13]"`.'
            ) from None
        return found.devices

    def _description(self) -> str:
        """XLA's GpuTargetConfigProto, as text."""
        major, minor = self.capability
        reserved_kib = 1 if major >= 8 else 0
        return f"""
            platform_name: "CUDA"
            device_description_str: "{self.name}"
            dnn_version_info {{ major: 9 minor: 12 }}
            runtime_version {{ major: 13 }}
            gpu_device_info {{
              cuda_compute_capability {{ major: {major} minor: {minor} }}
              core_count: {self.processors}
              fpus_per_core: {self.float_units}
              clock_rate_ghz: {self.gigahertz}
              threads_per_warp: 32
              threads_per_block_limit: 1024
              threads_per_core_limit: {self.threads}
              block_dim_limit_x: {2**31 - 1}
              block_dim_limit_y: 65535
              block_dim_limit_z: 65535
              registers_per_block_limit: 65536
              registers_per_core_limit: 65536
              shared_memory_per_block: {48 * 2**10}
              shared_memory_per_block_optin: {(self.shared_kib - reserved_kib) * 2**10}
              shared_memory_per_core: {self.shared_kib * 2**10}
              l2_cache_size: {self.cache_mib * 2**20}
              device_memory_size: {self.memory:.0f}
              memory_bandwidth: {self.bytes_per_second:.0f}
            }}"""


def _flops(f32: float, f16: float, bf16: float) -> dict[str, float]:
    return {"f32": f32 * 1e12, "f16": f16 * 1e12, "bf16": bf16 * 1e12}


# From the A100 on, float32 products run as TensorFloat-32. A T4 does bfloat16's in float32.
CARDS = {
    "h100": Card(
        "H100 SXM", (9, 0), 132, 2048, 128, 228, 50, 1.98, 80e9, 2.8e12, 370e9,
        _flops(350, 700, 700),
    ),
    "a100": Card(
        "A100 SXM 40 GB", (8, 0), 108, 2048, 64, 164, 40, 1.41, 40e9, 1.35e12, 240e9,
        _flops(125, 250, 250),
    ),
    "t4": Card("T4", (7, 5), 40, 1024, 64, 64, 4, 1.59, 16e9, 0.27e12, 12e9, _flops(7, 45, 7)),
}  # fmt: skip


def compile_for_card(lowered: Any) -> Any:
    """`lowered` has its arguments on a card's `devices`."""
    return lowered.compile(compiler_options=_OPTIONS)
