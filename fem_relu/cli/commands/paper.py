from pathlib import Path

from fem_relu.cli.options import JsonOption, OutOption
from fem_relu.cli.terminal import show, show_json


def command(out: OutOption = Path("results"), as_json: JsonOption = False) -> None:
    """Regenerate both papers' tables and figures, with each printed number beside ours."""
    from fem_relu.studies.papers import regenerate

    page, *others = regenerate(out)
    if as_json:
        show_json({"files": [str(path) for path in (page, *others)]})
    else:
        show(f"wrote {page}, with {len(others)} figures and tables beside it")
