"""Each public function and method is documented, with an example. The examples run as doctests."""

import doctest
import inspect

import pytest

import dayzero as dz


def public_callables():
    """What `dayzero` exports, and the methods that its classes define."""
    for name in dz.__all__:
        exported = getattr(dz, name)
        if inspect.isfunction(exported):
            yield exported
        else:
            for method_name, method in vars(exported).items():
                if inspect.isfunction(method) and not method_name.startswith("_"):
                    yield method


@pytest.mark.parametrize("function", list(public_callables()), ids=lambda function: function.__qualname__)
def test_the_docstring_gives_the_parameters_the_result_and_an_example(function):
    text = inspect.getdoc(function) or ""
    signature = inspect.signature(function)
    assert doctest.DocTestParser().get_examples(text), "no example"
    assert [name for name in signature.parameters if name != "self" and f"{name}:" not in text] == []
    if signature.return_annotation is not None:
        assert "Returns:" in text or "Yields:" in text
