"""Solve the registry, and write docs/gallery.md's table and picture. Usage: python gallery.py"""

import io

import numpy as np
from PIL import Image
from publish import DOCS, put_table

import fem_relu
from fem_relu.problem.registry import registered, title

SHOWN = {
    "microstructure": "u",
    "cook-membrane": "von_mises",
    "l-shape-modes": "mode_2",
    "obstacle": "contact_force",
}


def draw(height=330):
    """One field of each problem that is shown, side by side."""
    panels = []
    for name, shown in SHOWN.items():
        result, buffer = fem_relu.solve(name), io.BytesIO()
        figure = result.plot([shown])
        figure.suptitle(name, y=0.97)
        figure.savefig(buffer, dpi=height / figure.get_figheight(), format="png")
        panels.append(np.asarray(Image.open(buffer).convert("RGB"))[: height - 1])
    Image.fromarray(np.hstack(panels)).quantize(256).save(DOCS / "gallery.png", optimize=True)


if __name__ == "__main__":
    draw()
    lines = []
    for name, path in registered().items():
        result = fem_relu.solve(name)
        first = next(request for request in result.setup.report if request.expect is not None)
        found = f"{result.report[first.name]:.8g}"
        link = f"[{name}](../problems/{path.name})"
        lines.append([link, title(path), first.name, f"{first.expect:.8g}", found])
    put_table("gallery", ["Problem", "", "Quantity", "Reference", "Found"], lines, "gallery.md")
