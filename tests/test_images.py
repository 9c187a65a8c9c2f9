"""Images as coefficients: formats, orientation, labels, grids, pores and faulty files."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import fem_relu
from fem_relu import InputError
from fem_relu.problem import schema
from fem_relu.problem.images import read_image

ON_SCREEN = np.array([[10, 20, 30], [40, 50, 60]], np.uint8)
UPRIGHT = [[40, 10], [50, 20], [60, 30]]
RED_AND_BLUE = np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)


def read(path, values=None, dimension=2, **options):
    table = schema.Image(image=path.name, values=values)
    return read_image(table, path.parent, dimension, float, **options)


def across(diffusion, dimension=None, **tables):
    return {
        "domain": {"box": {name: [0, 1] for name in "xyz"[: dimension or diffusion.ndim]}},
        "equation": {"diffusion": diffusion},
        "boundary": [{"on": "xmin", "value": 0}, {"on": "xmax", "value": 1}],
        **tables,
    }


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
@pytest.mark.parametrize("name", ["a.png", "a.TIF", "lzw.tiff"])
def test_every_way_to_save_grey_reads_as_on_screen(tmp_path, mode, name):
    options = {"compression": "tiff_lzw"} if "lzw" in name else {}
    Image.fromarray(ON_SCREEN).convert(mode).save(tmp_path / name, **options)
    assert read(tmp_path / name).tolist() == UPRIGHT


@pytest.mark.parametrize("tag", range(1, 9))
def test_orientation_tags_turn_a_tiff_as_they_do_a_png(tmp_path, tag):
    exif = Image.Exif()
    exif[274] = tag
    Image.fromarray(ON_SCREEN).save(tmp_path / "a.png", exif=exif)
    tifffile.imwrite(tmp_path / "a.tif", ON_SCREEN, extratags=[(274, "H", 1, tag)])
    assert read(tmp_path / "a.tif").tolist() == read(tmp_path / "a.png").tolist()
    assert (read(tmp_path / "a.png").tolist() == UPRIGHT) == (tag == 1)


@pytest.mark.parametrize("writer", ["whole", "imagej", "page by page", "lzw"])
def test_the_pages_of_a_stack_rise_along_the_third_axis(tmp_path, writer):
    path, pages = tmp_path / "a.tif", np.stack([ON_SCREEN + z for z in range(5)])
    if writer == "lzw":
        first, *rest = map(Image.fromarray, pages)
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
    elif writer == "page by page":
        for page in pages:
            tifffile.imwrite(path, page, append=True)
    else:
        tifffile.imwrite(path, pages, photometric="minisblack", imagej=writer == "imagej")
    assert (read(path, dimension=3) == np.add.outer(UPRIGHT, range(5))).all()


@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_colours_read_alike_in_planes_and_by_pixel(tmp_path, layout):
    pages = np.stack([RED_AND_BLUE, RED_AND_BLUE[:, ::-1]])
    pages = np.moveaxis(pages, -1, 1) if layout == "separate" else pages
    tifffile.imwrite(tmp_path / "a.tif", pages, photometric="rgb", planarconfig=layout)
    found = read(tmp_path / "a.tif", {"#ff0000": 1, "#0000ff": 2}, dimension=3)
    assert found.tolist() == [[[1, 2]], [[2, 1]]]


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_a_stack_of_several_channels_is_refused(tmp_path, options):
    stack = np.ones((5, 2, 6, 7), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", **options)
    with pytest.raises(InputError, match="several channels or times"):
        read(tmp_path / "a.tif", dimension=3)
    tifffile.imwrite(tmp_path / "a.tif", stack[:, :1], photometric="minisblack", **options)
    assert read(tmp_path / "a.tif", dimension=3).shape == (7, 6, 5)


def test_the_top_left_pixel_is_at_the_top_left_of_the_domain(tmp_path):
    Image.fromarray(ON_SCREEN).save(tmp_path / "a.png")
    image = {"image": str(tmp_path / "a.png")}
    problem = across(1, 2, report={"corner": {"at": [0.1, 0.9], "of": image}})
    problem["equation"]["source"] = image
    result = fem_relu.solve(problem)
    assert (result.report["corner"], result.mesh.space.cells) == (10, (3, 2))


def test_labels_are_numbers_colours_or_places_in_a_palette(tmp_path):
    Image.fromarray(RED_AND_BLUE).save(tmp_path / "a.png")
    palette = Image.new("P", (2, 1))
    palette.putpalette(RED_AND_BLUE.tobytes())
    palette.putpixel((1, 0), 1)
    palette.save(tmp_path / "b.png")
    np.save(tmp_path / "c.npy", np.array([[0.1], [-2]], ">f4"))
    np.save(tmp_path / "d.npy", np.array([[False], [True]]))
    colours = {"#FF0000": 0.1, "#0000ff": 7}
    for name, values in [
        ("a.png", colours),
        ("b.png", colours),
        ("b.png", {"0": 0.1, "1": 7}),
        ("c.npy", {"0.1": 0.1, "-2": 7, "5": 0}),
        ("d.npy", {"false": 0.1, 1: 7}),
    ]:
        assert read(tmp_path / name, values).tolist() == [[0.1], [7]]


def test_a_part_of_an_array_is_taken_from_the_memory_map(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0, 1], [2, 3]]))

    def part(whole):
        assert isinstance(whole, np.memmap)
        return np.array(whole[:1])

    assert read(tmp_path / "a.npy", {0: 5, 1: 6}, part=part).tolist() == [[5, 6]]


def huge(path):
    np.lib.format.open_memmap(path, "w+", np.uint8, (2**16, 2**16))


def reversed_palette(path):
    picture = Image.fromarray(np.array([[0, 1]], np.uint8)).convert("P")
    picture.putpalette([1, 1, 1, 0, 0, 0])
    picture.save(path)


FAULTS = [
    ("a.npy", lambda path: None, None, "no such file"),
    ("a.jpg", lambda path: None, None, r"must be a \.npy"),
    ("a.npy", lambda path: path.write_text("1 2\n"), None, "cannot be read"),
    ("a.png", lambda path: path.write_text("1 2\n"), None, "cannot be read"),
    ("a.tif", lambda path: path.write_text(""), None, "cannot be read"),
    ("a.npy", lambda path: np.save(path, np.array([[None]])), None, "cannot be read"),
    ("a.npy", lambda path: np.save(path, [[1j]]), None, "real numbers"),
    ("a.npy", lambda path: np.save(path, np.ones((0, 2))), None, "is empty"),
    ("a.npy", lambda path: np.save(path, np.ones((2, 3, 4))), None, "2 x 3 x 4 voxels"),
    ("a.npy", lambda path: np.save(path, ON_SCREEN[:1]), {10: 1, 30: 1}, "the label 20$"),
    ("a.npy", lambda path: np.save(path, [[np.nan]]), {1: 1}, "the label nan"),
    ("a.npy", lambda path: np.save(path, [[1]]), {"one": 1}, "neither a number nor"),
    ("a.npy", lambda path: np.save(path, [[1]]), {"1": 1, "1.0": 2}, "twice"),
    ("a.npy", lambda path: np.save(path, [[1]]), {"0": {"5": 1}}, "needs quotes"),
    ("a.npy", lambda path: np.save(path, [[1]]), {"#ffffff": 1}, "not colours"),
    ("a.npy", lambda path: np.save(path, [[-1, 1]]), None, "must be positive"),
    ("a.npy", lambda path: np.save(path, [[np.inf, 1]]), None, "not a finite number"),
    ("a.npy", lambda path: np.save(path, [[0, 0]]), None, "all zero"),
    ("a.npy", huge, None, "the limit is"),
    ("a.png", Image.fromarray(RED_AND_BLUE).save, None, 'in colour.*"#0000ff", "#ff0000"'),
    ("a.png", Image.fromarray(RED_AND_BLUE).save, {"#ff0000": 1}, 'the label "#0000ff"'),
    ("a.png", Image.new("RGBA", (2, 2)).save, None, "transparent"),
    ("a.png", reversed_palette, {0: 1, 1: 2}, "could mean"),
]


@pytest.mark.parametrize(("name", "write", "values", "message"), FAULTS)
def test_a_faulty_image_is_refused_by_key_and_cause(tmp_path, name, write, values, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"^equation.diffusion: .*{message}"):
        fem_relu.solve(across({"image": str(tmp_path / name), "values": values}, 2))


@pytest.mark.parametrize("grid", [{}, {"cells": 12}, {"cells": 10}, {"cells": 6, "degree": 3}])
def test_layers_are_exact_on_any_grid_that_is_as_fine_as_the_voxels(grid):
    layers = np.array([1, 5, 5, 2, 9, 3.0])
    result = fem_relu.solve(across(np.outer(layers, np.ones(6)), grid=grid))
    assert result.fluxes["xmax"] == pytest.approx(1 / np.mean(1 / layers), rel=1e-11)


@pytest.mark.parametrize("cells", [1, 3, 5])
def test_a_coarser_grid_integrates_the_image_exactly(cells):
    layers = np.random.default_rng(0).uniform(1, 9, 17)
    result = fem_relu.solve(across(np.outer(np.ones(17), layers), grid={"cells": cells}))
    assert result.mesh.space.cells == (cells, cells)
    assert result.fluxes["xmax"] == pytest.approx(layers.mean(), rel=1e-12)


def pores():
    """A channel 2 voxels wide, a dead end and a sealed pore."""
    image = np.zeros((16, 16))
    image[:, 1:3] = image[:5, 7:9] = image[9:12, 11:14] = 1
    return image


@pytest.mark.parametrize("grid", [{}, {"cells": 32}, {"cells": 16, "degree": 2}])
@pytest.mark.parametrize("as_list", [False, True])
def test_dead_ends_and_sealed_pores_carry_nothing(grid, as_list):
    result = fem_relu.solve(across([pores(), pores()] if as_list else pores(), 2, grid=grid))
    assert result.fluxes["xmax"] == pytest.approx(2 / 16, rel=1e-11)
    assert result.u([0.2, 0.65], [0.5, 0.8]) == pytest.approx(0, abs=1e-12)
    assert np.isnan(result.u(0.9, 0.9, outside=np.nan))


def test_keep_takes_an_image_and_its_faces_take_conditions(tmp_path):
    picture = np.zeros((4, 4), np.uint8)
    picture[2:] = 255
    Image.fromarray(picture).save(tmp_path / "a.png")
    problem = across(1, 2, boundary=[{"on": "ymin", "value": 0}, {"on": "cut", "flux": 3}])
    problem["domain"]["keep"] = {"image": str(tmp_path / "a.png")}
    assert fem_relu.solve(problem).u(0.3, 0.5) == pytest.approx(1.5)


@pytest.mark.parametrize("wall", ["straight", "diagonal"])
@pytest.mark.parametrize("cells", [16, 32])
def test_with_no_path_across_the_flux_is_exactly_zero(wall, cells):
    """Voxels on the two sides of a diagonal wall share corners, and that is no path."""
    image = 1 - np.eye(16) if wall == "diagonal" else np.outer(np.arange(16) != 7, np.ones(16))
    result = fem_relu.solve(across(image, grid={"cells": cells}))
    assert result.fluxes["xmin"] == result.fluxes["xmax"] == 0
    assert result.u([0.1, 0.9], [0.8, 0.2]) == pytest.approx([0, 1])


def test_a_path_may_cross_a_periodic_seam():
    image = np.zeros((4, 4))
    image[:3, 0] = image[2:, 3] = 1
    problem = across(image)
    problem["domain"]["periodic"] = ["y"]
    assert fem_relu.solve(problem).fluxes["xmax"] > 0.2


def test_a_source_in_a_sealed_pore_has_no_steady_state():
    with pytest.raises(InputError, match="one piece of the domain"):
        fem_relu.solve(across(pores()), {"equation.source": 1})


@pytest.mark.parametrize("cells", [2, 3, 4])
def test_a_pore_narrower_than_a_cell_is_still_held(cells):
    assert fem_relu.solve(across(pores(), grid={"cells": cells})).fluxes["xmax"] >= 2 / 16 - 1e-12


def test_the_value_of_a_label_may_be_a_formula(tmp_path):
    np.save(tmp_path / "a.npy", [7, 9])
    image = {"image": str(tmp_path / "a.npy"), "values": {7: "1/(1 + x)", 9: 4}}
    result = fem_relu.solve(across(image, 1, grid={"cells": 2, "degree": 2}))
    assert result.fluxes["xmax"] == pytest.approx(1 / (5 / 8 + 1 / 8), rel=1e-9)
