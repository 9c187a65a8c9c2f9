"""One module for each command. Each imports the numerical layers only when it runs."""
