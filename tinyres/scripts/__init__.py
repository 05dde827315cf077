"""Run a person's own script or notebook, with tinyres standing in for PyTorch."""
