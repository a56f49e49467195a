from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ["tcic_jax", "sfa_jax", "vlm_jax", "caption_core", "input_pipeline"]
# The smaller CPU-only TensorFlow is built for these machines alone.
HAS_CPU_BUILD = "platform_system == 'Linux' and platform_machine == 'x86_64'"
NO_CPU_BUILD = "platform_system != 'Linux' or platform_machine != 'x86_64'"

TENSORFLOW = [
    f"tensorflow-cpu<3; {HAS_CPU_BUILD}",
    f"tensorflow<3; {NO_CPU_BUILD}",
    "tensorflow-datasets<5",
]
METADATA = ["exiv2>=0.18,<0.20"]  # which is under the GPL

setup(
    name="tcic-jax",
    version="0.3.0.dev0",
    description="Image captioning in JAX and Flax: TCIC and scene-factored attention",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=[f"{name}*" for name in PACKAGES]),
        "caption_core.recipes",
    ],
    # Recipes ship inside caption_core, so that no top-level `configs` is installed.
    package_dir={"caption_core.recipes": "configs"},
    package_data={
        **{name: ["py.typed", "*.pyi"] for name in PACKAGES},
        "caption_core.report.page": ["*.html", "*.css", "scripts/*.js"],
        "caption_core.reviewing": ["page/*"],
    },
    entry_points={
        "console_scripts": ["tcic-jax = caption_core.commands.main:tcic_jax_command"],
        "caption_core.families": [f"{name} = {name}_jax:FAMILY" for name in ("tcic", "sfa", "vlm")],
    },
    # Each stops before the first major release after the one in constraints.txt, which is tested.
    install_requires=[
        "etils[epath]<2",
        "fastapi>=0.170,<0.171",
        "filelock>=4.7,<5",
        "flax>=0.12.8,<0.13",
        "fsspec<2027",
        "gcsfs<2027",
        "google-crc32c<2",
        "h5py<4",
        "huggingface-hub>=1.2,<3",
        "ijson<4",
        "imagecodecs<2027",
        "jax>=0.10.2,<0.12.2",  # Flax 0.12.12 imports a name that JAX 0.12.2 removed
        "jaxtyping<0.4",
        "lazy-loader<0.7",
        "matplotlib>=3.8,<4",
        "ml-collections>=1.1,<2",
        "numpy>=2,<3",
        "openpyxl<4",
        "optax>=0.2.6,<0.3",
        "orbax-checkpoint>=0.12,<0.13",
        "packaging<27",
        "pillow<14",
        "pillow-heif<2",
        "pyarrow<28",
        "pybase64<2",
        "pycocoevalcap>=1.2,<2",
        "python-multipart<0.1",
        "regex<2027",
        "safetensors<0.9",
        "scipy<2",
        "sentencepiece<0.3",
        "starlette>=1.11,<2",
        "tensorboard<3",
        "tifffile<2027",
        "tokenizers<0.24",
        "tqdm<5",
        "uvicorn<0.59",
    ],
    extras_require={
        "cuda": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "tpu": ["jax[tpu]"],
        "metadata": METADATA,
        "tf": TENSORFLOW,
        "photos": [
            "timm<2",
            "torch>=2.7,<3",
            "torchvision<0.30",
            "transformers>=5,<6",
        ],
        "dev": [
            *TENSORFLOW,
            *METADATA,
            "dask[distributed]",
            "httpx2",
            "hypothesis",
            "import-linter>=2.18",
            "ipykernel",
            "mypy",
            "nbclient",
            "openai",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-regex",
            "types-tqdm",
        ],
    },
)
