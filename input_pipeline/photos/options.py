"""The recipe that `extract`'s options ask for."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError
from input_pipeline.photos import extractor as recipes
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import Extractor, Pretrained
from input_pipeline.readers.feature_file import read_recipe


def new_recipe(args: argparse.Namespace, begun: Mapping[str, Any]) -> Extractor:
    """`begun` is the recipe of an extraction under way, which keeps its release's defaults."""
    version = begun.get("version", recipes.VERSION)
    wants_detector = bool(args.regions == "detector" or args.detector or args.detector_size)
    wants_grid = bool(args.regions == "grid" or args.grid)
    if args.scenes_only and (wants_detector or wants_grid):
        raise UserError("--scenes-only uses no detector and no grid. Leave out their options.")
    if wants_detector and wants_grid:
        raise UserError("Regions come from a detector or from a grid. Give the options of one.")
    default = recipes.ENCODER_OF_VERSION_1 if version == 1 else recipes.ENCODER
    encoder = Pretrained.find(args.encoder or default)
    if args.scenes_only:
        return Extractor(encoder, version=version)
    if wants_detector or (version == 1 and not wants_grid):
        detector = Pretrained.find(args.detector or recipes.DETECTOR)
        return Extractor(
            encoder, detector, args.detector_size or recipes.FAST_SIZE, version=version
        )
    return Extractor(encoder, grid=args.grid or begun.get("grid", recipes.GRID))


def recipe_like(args: argparse.Namespace) -> tuple[Extractor, Clusters | None]:
    """That of the run, dataset or feature file which --like names, with its clusters."""
    like: Path = args.like
    for option in ("regions", "grid", "detector_size"):
        if getattr(args, option):
            flag = "--" + option.replace("_", "-")
            raise UserError(f"--like keeps the original's recipe. Leave out {flag}.")
    field = "scenes" if args.scenes_only else "features"
    if like.is_file():
        source, assets = read_recipe(like)
        recipe = Extractor.of(source, field, like)
        if field == "features" and not (recipe.detector or recipe.grid):
            raise UserError(f"{like} holds only scenes. Add --scenes-only, or leave out --like.")
        return recipe, Clusters.among(assets, recipe.clusters, like) if recipe.clusters else None
    if not (like / ASSETS_FOLDER).is_dir():
        raise UserError(f"{like} is not a dataset or a run, nor a feature file. Check --like.")
    sources = Schema.load(like).sources
    if field not in sources:
        raise UserError(f"{like} has no {field}. Leave out --like.")
    recipe = Extractor.of(sources[field], field, like)
    return recipe, Clusters.load(like, recipe.clusters) if recipe.clusters else None
