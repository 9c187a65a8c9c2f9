"""The problems that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the folder inside the package, and a checkout beside it.
FOLDER = _PACKAGE / "problems" if (_PACKAGE / "problems").is_dir() else _PACKAGE.parent / "problems"


def registered() -> dict[str, Path]:
    """Each problem's file, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"), key=lambda path: path.stem)}


def title(path: Path) -> str:
    """The comment on a problem's first line."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("#").strip()
