"""PyTorch's rarer functions and methods, composed of the ops. A reader can skip this folder."""
