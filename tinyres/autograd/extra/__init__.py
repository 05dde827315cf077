"""PyTorch's longer ways into autograd. A reader can skip this folder."""
