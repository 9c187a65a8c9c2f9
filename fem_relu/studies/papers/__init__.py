"""Regenerate the tables and figures of the two papers, and set their numbers beside ours."""

from pathlib import Path

from fem_relu.export.files import prepare_folder
from fem_relu.studies.papers.figures import write_figures
from fem_relu.studies.papers.page import write_page, write_tables


def regenerate(folder: Path) -> list[Path]:
    """Write everything into the folder, and return the paths."""
    prepare_folder(folder)
    return [write_page(folder), *write_tables(folder), *write_figures(folder)]
