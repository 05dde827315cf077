"""Module methods that PyTorch programs expect, and that are composed of the others."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ...autograd import Function
from ...core import Tensor
from ...missing import advice_for
from ..parameter import Parameter
from .pickled import restore


class Registry(MutableMapping[str, Any]):
    """PyTorch's `_modules` or `_parameters`: a live view of a module's attributes of one kind."""

    def __init__(self, kind: type | None, module: Any = None) -> None:
        self._kind, self._module = kind, module  # a kind of None stands for modules

    def __get__(self, module: Any, cls: type) -> "Registry":
        """Like a property, but a subclass may shadow it with an attribute of its own."""
        return self if module is None else Registry(self._kind or PyTorchMethods, module)

    def __getitem__(self, name: str) -> Any:
        if not self._module._holds(name, self._kind):
            raise KeyError(name)
        return vars(self._module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        is_saved = self._module._buffer_is_saved.get(name, True)
        setattr(self._module, name, value)
        if self._kind is Tensor:
            self._module._buffer_is_saved[name] = is_saved

    def __delitem__(self, name: str) -> None:
        self[name]  # raises KeyError, as a dict would
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self._module._attributes(self._kind)))

    def __len__(self) -> int:
        return len(self._module._attributes(self._kind))


class _Looking(Function):
    """The values pass unchanged. see(grads) gets all of their gradients, and may replace them."""

    @staticmethod
    def forward(ctx: Any, see: Callable[[Any], Any], *values: Any) -> tuple[Any, ...]:
        ctx.see, ctx.tracked = see, ctx.needs_input_grad[1:]
        ctx.mark_non_differentiable(*(x for x in values if not getattr(x, "requires_grad", True)))
        return values

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        grads = tuple(g if tracked else None for g, tracked in zip(grads, ctx.tracked, strict=True))
        return None, *(ctx.see(grads) or grads)


class _Handles(ExitStack):
    """Several hooks that come off together."""

    remove = ExitStack.close


class PyTorchMethods:
    """The base class of nn.Module."""

    __setstate__ = restore
    _modules, _parameters, _buffers = Registry(None), Registry(Parameter), Registry(Tensor)

    def get_submodule(self, target: str) -> Any:
        return self._found_at(target, "modules") if target else self

    def get_parameter(self, target: str) -> Tensor:
        return self._found_at(target, "parameters")

    def get_buffer(self, target: str) -> Tensor:
        return self._found_at(target, "buffers")

    def _found_at(self, target: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), f"_{kind}").get(name)
        if found is None:
            raise AttributeError(f"{target} is not one of the model's {kind}")
        return found

    def register_full_backward_hook(self: Any, hook: Callable[..., Any]) -> _Handles:
        """Call hook(module, grad_input, grad_output) during backward. It may replace grad_input.

        The inputs and the outputs each pass through a Function that looks at their gradients.
        """
        calls: list[dict[str, Any]] = []  # a module may call itself

        def before(module: Any, args: tuple[Any, ...]) -> Any:
            call: dict[str, Any] = {}
            calls.append(call)
            return _Looking.apply(lambda grads: hook(module, grads, call["grad_output"]), *args)

        def after(module: Any, args: tuple[Any, ...], output: Any) -> Any:
            call, nothing = calls.pop(), (None,) * len(args)
            stops_here = not any(getattr(x, "requires_grad", False) for x in args)

            def remember(grads: tuple[Any, ...]) -> None:
                call["grad_output"] = grads
                if stops_here:
                    hook(module, nothing, grads)

            if isinstance(output, tuple):
                return _Looking.apply(remember, *output)
            return _Looking.apply(remember, output)[0]

        handles = _Handles()
        handles.enter_context(self.register_forward_pre_hook(before))
        handles.enter_context(self.register_forward_hook(after))
        return handles

    if not TYPE_CHECKING:  # or any misspelt attribute would pass a type checker

        def __getattr__(self, name: str) -> Any:
            """In PyTorch this is what finds parameters, so subclasses call it for them."""
            if name in vars(self):
                return vars(self)[name]
            if isinstance(getattr(type(self), name, None), property):
                return object.__getattribute__(self, name)  # raises the property's own error again
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            advice = advice_for("tinyres.nn.Module", name)
            raise AttributeError(f"{message}: {advice}" if advice else message, name=name, obj=self)

        def type(self, dst_type: Any) -> Any:
            return self.to(Tensor(0.0).type(dst_type))
