"""The error that bad input raises."""

_KEPT = 1000  # characters at each end of a longer message


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause."""

    def __init__(self, message: str) -> None:
        if len(message) > 2 * _KEPT:  # it quotes a file that is one long word
            message = f"{message[:_KEPT]} ... {message[-_KEPT:]}"
        super().__init__(message)
