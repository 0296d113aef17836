"""Errors that a user can mend, which the command line prints without a traceback."""


class UserError(Exception):
    """A mistake in the user's files or settings. The message names the place and the cause."""
