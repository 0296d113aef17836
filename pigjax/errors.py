"""Errors that a user can mend, which the command line prints without a traceback."""


class UserError(Exception):
    """A mistake in the user's files or settings. The message names the place and the cause."""


class DoesNotFitError(UserError):
    """The work needs more memory than there is."""

    def __init__(self, cause: str, advice: str = "Lower the batch size or data.crop_size") -> None:
        super().__init__(cause, advice)

    def __str__(self) -> str:
        return "Out of memory: {}. {}.".format(*self.args)


class DivergenceError(UserError):
    """Training met numbers that are not finite."""


def require(holds: bool, setting: str, value: object, rule: str) -> None:
    """Refuses a setting's value unless it keeps its rule."""
    if not holds:
        raise UserError(f"{setting} is {value!r}. It must be {rule}.")
