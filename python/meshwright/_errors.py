"""What the package raises."""


class InputError(ValueError):
    """A job or an argument cannot be used.

    Attributes:
        key: The dotted key at fault, such as "parallel.tp", where one key is.
        cause: What is wrong with it.
    """

    __module__ = "meshwright"

    def __init__(self, message: str, key: str | None = None, cause: str | None = None) -> None:
        super().__init__(message)
        self.key = key or None
        self.cause = cause or message

    @classmethod
    def at(cls, key: str, cause: str) -> "InputError":
        """The error for one key."""
        return cls(f"{key}: {cause}", key, cause)


class RunError(RuntimeError):
    """The input was sound, but carrying it out failed."""

    __module__ = "meshwright"
