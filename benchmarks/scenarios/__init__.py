"""One function a scenario. Its name selects it, and its docstring is its help."""
