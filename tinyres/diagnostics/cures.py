from .measure import tried  # noqa: F401
