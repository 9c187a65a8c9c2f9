"""Solvers. They see operators and forms, and never a problem file."""
