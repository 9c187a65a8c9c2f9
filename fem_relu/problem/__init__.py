"""Problem files: their schema and registry, the driver that solves them, and reports."""
