"""`simulate` and its results: the engine with checks, progress and tables around it."""
