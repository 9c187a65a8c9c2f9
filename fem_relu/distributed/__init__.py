"""One problem shared among MPI ranks, and solved by PETSc. A plain run imports none of this."""
