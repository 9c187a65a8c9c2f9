"""The built-in equations. Each only builds a form, in the notation that users have too."""
