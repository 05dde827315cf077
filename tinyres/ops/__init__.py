"""Ops on tensors, a topic a file. Their public names are in `tinyres` and `nn.functional`."""
