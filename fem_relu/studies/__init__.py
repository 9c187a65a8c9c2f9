"""Work that takes many solves: convergence, accuracy on demand, and the papers."""
