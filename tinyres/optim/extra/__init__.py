"""PyTorch's rarer optimizers and schedules. A reader can skip this folder."""
