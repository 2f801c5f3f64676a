"""The errors that the package raises on purpose."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out, for a user to read."""


class Cancelled(Exception):
    """The caller stopped the work through its progress callback."""
