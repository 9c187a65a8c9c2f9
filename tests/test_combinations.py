"""Features used together, each against an answer that is known in closed form."""

import numpy as np
import pytest

import fem_relu
from fem_relu.export.saved import load_solution, save_solution

BALL = {"box": {"r": [0, 1]}, "coordinates": "spherical"}
ROD = {"box": {"r": [0, 1], "z": [-1, 1]}, "coordinates": "cylindrical"}
CONE = {
    "box": {"s": [0, 1], "q": [-1, 1]},
    "map": {"r": "s*(2 + q)", "z": "q"},
    "coordinates": "cylindrical",
}


@pytest.mark.parametrize("domain", [BALL, ROD, CONE], ids=["ball", "rod", "cone"])
@pytest.mark.parametrize("poisson", [0.45, 0.4999])
def test_rubber_round_an_axis_shrinks_evenly_under_pressure(domain, poisson):
    exact = [f"-(1 - 2*{poisson})*{name}" for name in "rz"[: len(domain["box"])]]
    problem = {
        "domain": domain,
        "grid": {"cells": 4, "degree": 1},
        "equation": {"type": "elasticity", "poisson": poisson, "exact": exact},
        "boundary": [{"on": "all", "pressure": 1}],
        "report": {"low": {"min": "mean_stress"}, "high": {"max": "mean_stress"}},
    }
    assert list(fem_relu.solve(problem).report.values()) == pytest.approx([-1, -1], abs=1e-8)


def test_an_image_whose_labels_name_u_is_saved_whole(tmp_path):
    np.save(tmp_path / "layers.npy", np.array([[0, 0], [1, 1]]))
    layers = {"image": str(tmp_path / "layers.npy"), "values": {"0": "1 + u", "1": "4 + 4*u"}}
    problem = {
        "domain": {"box": {"x": [0, 1], "y": [0, 1]}},
        "equation": {"diffusion": layers},
        "boundary": [{"on": "xmin", "value": 0}, {"on": "xmax", "value": 1}],
    }
    save_solution(fem_relu.solve(problem), tmp_path / "saved.npz")
    (tmp_path / "layers.npy").unlink()
    # u + u^2 / 2 is linear in each layer, with a flux of 1.5 / (0.5 + 0.5 / 4).
    flux = load_solution(tmp_path / "saved.npz").fields["flux"][0]
    assert np.abs(flux(np.array([0.25, 0.75]), 0.5)) == pytest.approx([2.4, 2.4])
