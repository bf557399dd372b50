"""Gets a trace into the engine with nothing lost, and the `ml_*` model on top of it."""
