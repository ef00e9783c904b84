from collections.abc import Callable
from typing import Any

def call(
    name: str,
    request: dict[str, Any],
    on_progress: Callable[[str, int, int], object],
    on_warning: Callable[[str], object],
    /,
) -> tuple[dict[str, Any], str]: ...
def types() -> dict[str, Any]: ...
def version() -> str: ...
