"""Places a scene graph on a grid, with no two nodes in one cell."""

from collections.abc import Sequence

Cell = tuple[int, float]  # column and row


def lay_out(relations: Sequence[tuple[int, int]]) -> tuple[dict[int, Cell], list[Cell]]:
    """From pairs of subject and object, the cells of their regions and of the pairs themselves.

    Each connected part is a breadth-first tree, from left to right, below the part before it.
    Columns then hold objects and relations in turn, and every edge joins neighbouring columns.
    """
    # A relation's node is the complement of its index, so that it is never a region's.
    neighbours: dict[int, list[int]] = {}
    for index, (subject, object_) in enumerate(relations):
        neighbours[~index] = [subject, object_]
        for end in (subject, object_):
            neighbours.setdefault(end, []).append(~index)
    subjects = {subject for subject, _ in relations}
    regions = [node for node in neighbours if node >= 0]
    regions.sort(key=lambda node: (-len(neighbours[node]), node not in subjects))

    cells: dict[int, Cell] = {}
    top = 0
    for root in regions:
        if root not in cells:
            top = _place_tree(root, neighbours, top, cells)
    objects = {node: cells[node] for node in sorted(regions)}
    return objects, [cells[~index] for index in range(len(relations))]


def _place_tree(
    root: int, neighbours: dict[int, list[int]], top: int, cells: dict[int, Cell]
) -> int:
    """Each leaf has a row, and each parent is level with the middle of its leaves."""
    order, column = [root], {root: 0}
    children: dict[int, list[int]] = {}
    for node in order:
        children[node] = [n for n in dict.fromkeys(neighbours[node]) if n not in column]
        column |= dict.fromkeys(children[node], column[node] + 1)
        order += children[node]
    leaves: dict[int, int] = {}
    for node in reversed(order):
        leaves[node] = sum(leaves[child] for child in children[node]) or 1
    first_row = {root: top}
    for node in order:
        row = first_row[node]
        cells[node] = (column[node], row + (leaves[node] - 1) / 2)
        for child in children[node]:
            first_row[child], row = row, row + leaves[child]
    return top + leaves[root]
