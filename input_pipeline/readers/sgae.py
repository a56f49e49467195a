"""SGAE's scene graphs (coco_img_sg): a pickled dict for each image, and a table of names."""

from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.readers.array_folder import rows_of_folder
from input_pipeline.readers.numpy_files import load_pickled_dict
from input_pipeline.readers.plain_text import describe
from input_pipeline.readers.records import Arrays, RowFile

SOURCE = {"name": "sgae"}
_NAMES_FILE = "coco_pred_sg_rela.npy"
_KEYS_OF_PARSED_CAPTIONS = {"rela_info", "obj_info", "attr_info"}
_LEAK = (
    "these graphs were parsed from the reference captions, so a model would read its answers "
    "off them. Give the graphs that were detected in the images: coco_img_sg."
)


def read_sgae(folder: Path, names_file: Path | None) -> RowFile:
    if "spice_sg" in folder.resolve().name.lower():
        raise UserError(f"{folder}: {_LEAK}")
    rows = rows_of_folder(folder, _read_graph)
    names = _read_names(names_file or folder.absolute().parent / _NAMES_FILE)
    return RowFile(folder, rows, SOURCE, {"labels": names, "relations": names})


def _read_names(path: Path) -> tuple[str, ...]:
    """One table serves objects, attributes and predicates."""
    advice = f"Give SGAE's {_NAMES_FILE} with --graph-names."
    if not path.is_file():
        raise UserError(f"{path} is missing, and the graphs' numbers need names. {advice}")
    try:
        name_of = load_pickled_dict(path)["i2w"]
        return tuple(name_of[index].strip() for index in range(len(name_of)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: {describe(error).rstrip('.')}. {advice}") from None


def _read_graph(path: Path) -> Arrays:
    graph = load_pickled_dict(path)
    if _KEYS_OF_PARSED_CAPTIONS & graph.keys():
        raise ValueError(_LEAK)
    try:
        relations, objects = np.asarray(graph["rela_matrix"]), np.asarray(graph["obj_attr"])
        if relations.size and relations.shape[1:] != (3,):
            raise ValueError(f"rela_matrix has shape {relations.shape}")
        order = objects[:, 0].argsort()
        if not np.array_equal(objects[order, 0], np.arange(len(objects))):
            raise ValueError("obj_attr does not list each region once")
        # SGAE puts the predicate last. Of an object's three labels, the first is the likeliest.
        return {"relations": relations.reshape(-1, 3)[:, [0, 2, 1]], "labels": objects[order, 1]}
    except (LookupError, ValueError, TypeError) as error:
        raise ValueError(
            f"{describe(error)}. It needs rela_matrix (relations, 3) and obj_attr (regions, 7)."
        ) from None
