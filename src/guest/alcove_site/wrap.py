"""The one way in which this package changes a library."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], Function]:
    """Has owner.name call the decorated function, with the former one as its first argument."""
    former = getattr(owner, name)

    def install(function: Function) -> Function:
        @functools.wraps(former)
        def replacement(*args: Any, **options: Any) -> Any:
            return function(former, *args, **options)

        setattr(owner, name, replacement)
        return function

    return install
