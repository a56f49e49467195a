from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ["tcic_jax", "sfa_jax", "vlm_jax", "caption_core", "input_pipeline"]
# The smaller CPU-only TensorFlow is built for these machines alone.
HAS_CPU_BUILD = "platform_system == 'Linux' and platform_machine == 'x86_64'"
NO_CPU_BUILD = "platform_system != 'Linux' or platform_machine != 'x86_64'"

TENSORFLOW = [
    f"tensorflow-cpu; {HAS_CPU_BUILD}",
    f"tensorflow; {NO_CPU_BUILD}",
    "tensorflow-datasets",
]

setup(
    name="tcic-jax",
    version="0.1.0",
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
    },
    entry_points={
        "caption_core.families": [f"{name} = {name}_jax:FAMILY" for name in ("tcic", "sfa", "vlm")]
    },
    install_requires=[
        "etils[epath]",
        "filelock>=4.7",
        "flax>=0.12.8",
        "fsspec",
        "gcsfs",
        "google-crc32c",
        "h5py",
        "huggingface-hub>=1.2",
        "ijson",
        "imagecodecs",
        "jax>=0.10.2,<0.12.2",  # Flax 0.12.12 imports a name that JAX 0.12.2 removed
        "jaxtyping",
        "lazy-loader",
        "matplotlib>=3.8",
        "ml-collections>=1.1",
        "numpy>=2",
        "openpyxl",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12,<1",
        "packaging",
        "pillow",
        "pillow-heif",
        "pyarrow",
        "pybase64",
        "pycocoevalcap>=1.2",
        "regex",
        "safetensors",
        "scipy",
        "sentencepiece",
        "tensorboard",
        "tifffile",
        "tokenizers",
        "tqdm",
    ],
    extras_require={
        "cuda": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "tpu": ["jax[tpu]"],
        "tf": TENSORFLOW,
        "photos": [
            "timm",
            "torch>=2.7",
            "torchvision",
            "transformers>=5",
        ],
        "dev": [
            *TENSORFLOW,
            "hypothesis",
            "import-linter>=2.18",
            "ipykernel",
            "mypy",
            "nbclient",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-regex",
            "types-tqdm",
        ],
    },
)
