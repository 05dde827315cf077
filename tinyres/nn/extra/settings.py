"""A class that only remembers its settings can state them in a table, each with its default."""

from inspect import Parameter, Signature
from typing import Any

REQUIRED = Parameter.empty  # in place of a default


def take_settings(cls: Any, defaults: dict[str, Any], by_name: str = "") -> None:
    """Give the class an `__init__` that takes these settings, and hands all of them to its base.

    Those in `by_name` cannot be given by position. help() shows them as if they were written out.
    """
    kinds = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
    listed = ({"self": REQUIRED} | defaults).items()
    signature = Signature([Parameter(k, kinds[k in by_name.split()], default=v) for k, v in listed])

    def __init__(self: Any, *args: Any, **named: Any) -> None:
        try:
            _, *given = signature.bind(self, *args, **named).arguments.items()
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None
        super(cls, self).__init__(**defaults | dict(given))

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    cls.__init__ = __init__
