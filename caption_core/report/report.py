"""What `explain` returns: a page to save or show, and figures to draw."""

import html
import os
from typing import TYPE_CHECKING

from caption_core.report.contents import Contents, ShownRun
from caption_core.report.page.assembly import page_of
from input_pipeline import UserError
from input_pipeline.outputs import new_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A notebook stores its outputs, and its server drops very large ones.
_MAX_IMAGES_INLINE = 200


class Report:
    """An image is named by its place in `names`, or by its file name; a run by 0 or 1.

    Each `draw_` method returns a matplotlib figure, which a notebook shows and `savefig` saves.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def names(self) -> list[str]:
        """The images' file names."""
        return [image.name for image in self._contents.images]

    def captions(self, run: int = 0) -> list[str]:
        """That run's caption of each image."""
        return [image.reading.caption for image in self._run(run).findings.images]

    def scores(self, run: int = 0) -> list[float | None]:
        """Each image's CIDEr, on pycocoevalcap's scale; None if it is not scored."""
        return list(self._run(run).scores)

    def familiarity(self, run: int = 0) -> list[float | None]:
        """Each new photo's, as `caption` gives it; None for a split, or if the run cannot tell."""
        told = self._run(run).familiarity or [None] * len(self.names)
        return [each.familiarity if each else None for each in told]

    def page(self) -> str:
        """The page's HTML."""
        return page_of(self._contents)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the page. An existing file is refused, unless `overwrite` is set."""
        with new_file(path, "path", overwrite=overwrite) as file:
            file.write_bytes(self.page().encode())

    def draw_image(self, image: int | str = 0) -> "Figure":
        """The photo with its boxes, each run's caption, and the references."""
        from caption_core.report.figures.pictures import image_figure

        return image_figure(self._contents, self._place(image))

    def draw_words(self, image: int | str = 0, run: int = 0) -> "Figure":
        """The photo once for each word, lit where that word attends."""
        from caption_core.report.figures.pictures import words_figure

        place = self._place(image)
        return words_figure(self._contents.images[place], self._run(run), place)

    def draw_attention(self, image: int | str = 0, run: int = 0) -> "Figure":
        """Every word's weights over objects, relations and themes, or regions and concepts."""
        from caption_core.report.figures.charts import attention_figure

        return attention_figure(self._run(run), self._place(image))

    def draw_graph(self, image: int | str = 0, run: int = 0, word: int | None = None) -> "Figure":
        """The scene graph, shaded by the attention of the word at that position, or of all."""
        from caption_core.report.figures.graph import graph_figure

        self._check_word(image, run, word)
        return graph_figure(self._run(run), self._place(image), word)

    def draw_scenes(self, image: int | str = 0, run: int = 0, word: int | None = None) -> "Figure":
        """The top scenes, and the caption and one word's attention under each other scene.

        The word is the one at that position, or else the one that most other scenes change.
        """
        from caption_core.report.figures.scenes import scenes_figure

        self._check_word(image, run, word)
        place = self._place(image)
        return scenes_figure(self._contents.images[place], self._run(run), place, word)

    def draw_themes(self, run: int = 0) -> "Figure":
        """The objects and words that set each theme apart."""
        from caption_core.report.figures.charts import themes_figure

        return themes_figure(self._run(run))

    def __repr__(self) -> str:
        contents = self._contents
        lines = [f"{len(contents.images):,} {contents.kind}{'s' * (len(contents.images) != 1)}"]
        if contents.unreadable:
            lines[0] += f", and {len(contents.unreadable):,} that could not be read"
        for run in contents.runs:
            line = f"{run.name}: {run.settings}"
            if run.mean_score is not None:
                line += f"; CIDEr {100 * run.mean_score:.1f}"
            if told := [each.familiar for each in run.familiarity if each]:
                line += f"; {told.count(False):,} unfamiliar"
            lines.append(line)
        return "\n".join([*lines, *contents.notes])

    def _repr_html_(self) -> str:
        """The page itself, as a notebook's output."""
        if len(self._contents.images) > _MAX_IMAGES_INLINE:
            advice = f"Save the page, or pass limit={_MAX_IMAGES_INLINE} or less to see it here."
            return f"<pre>{html.escape(repr(self))}\n{advice}</pre>"
        return (
            '<iframe sandbox="allow-scripts" style="width: 100%; height: 820px; border: 0" '
            f'title="Report" srcdoc="{html.escape(self.page())}"></iframe>'
        )

    def _run(self, run: int) -> ShownRun:
        runs = self._contents.runs
        if run not in range(len(runs)):
            raise UserError(f"There is no run {run!r}. Give 0{' or 1' * (len(runs) - 1)}.")
        return runs[run]

    def _check_word(self, image: int | str, run: int, word: int | None) -> None:
        reading = self._run(run).findings.images[self._place(image)].reading
        if word is not None and word not in range(-len(reading.words), len(reading.words)):
            raise UserError(
                f"There is no word {word!r} in {reading.caption!r}. Give a position from 0 to "
                f"{len(reading.words) - 1}."
            )

    def _place(self, image: int | str) -> int:
        names = self.names
        if isinstance(image, str) and image in names:
            return names.index(image)
        if not isinstance(image, str) and -len(names) <= image < len(names):
            return image % len(names)
        raise UserError(
            f"The report has no image {image!r}. Give a place from 0 to {len(names) - 1}, or one "
            f"of its names, such as {names[0]!r}."
        )
