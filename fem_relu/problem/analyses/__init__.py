"""What is done with an equation once it is on a mesh. Each module's `run` gives an `Answer`."""
