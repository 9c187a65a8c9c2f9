"""The paper's 2D problem as a scikit-fem user would write it, to be timed as a whole process."""

import numpy as np
import skfem
from skfem.models.poisson import laplace, unit_load

line = np.linspace(0, 1, 21)
basis = skfem.Basis(skfem.MeshQuad.init_tensor(line, line), skfem.ElementQuad1())
system = skfem.condense(laplace.assemble(basis), unit_load.assemble(basis), D=basis.get_dofs())
print(f'{{"answer": {skfem.solve(*system).max()}}}')
