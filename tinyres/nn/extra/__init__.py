"""PyTorch's rarer layers, and Module's rarer methods. A reader can skip this folder."""
