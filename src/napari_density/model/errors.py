"""The errors that the package raises on purpose."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out, for a user to read.

    Examples
    --------
    >>> try:
    ...     nd.segment("no such file.tif")
    ... except nd.InputError as error:
    ...     message = str(error)
    """


class Cancelled(Exception):
    """The caller stopped the work through its progress callback.

    Examples
    --------
    >>> try:
    ...     nd.segment("sample_images/nuclei_2d.tif", progress=lambda share, step: share < 0.5)
    ... except nd.Cancelled:
    ...     print("stopped half way")
    stopped half way
    """
