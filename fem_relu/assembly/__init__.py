"""Forms as data, and the one assembler that turns them into operators, loads and integrals."""
