"""A file of its own, because programs write `import tinyres.backends.cudnn`."""

allow_tf32, benchmark, deterministic, enabled = False, False, False, True
