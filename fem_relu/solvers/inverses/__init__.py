"""Ways to invert an operator, exactly or as a preconditioner, and the rule that picks one."""
