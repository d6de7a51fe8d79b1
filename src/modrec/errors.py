"""The failures a user can act on. The command line prints them without a traceback."""


class ModrecError(Exception):
    """Work that could not be finished, such as a missed target or a failed tool. Exits 1."""


class InputError(ModrecError, ValueError):
    """Bad input. The message names the file or value, the cause and the remedy. Exits 2."""


class HostOnlyError(InputError):
    """A method that runs on the host was given to something that needs an integer network."""
