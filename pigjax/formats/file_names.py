"""The pen and the time that a recorder writes into a file's name."""

import re
from datetime import datetime
from pathlib import PurePosixPath

from pigjax.errors import UserError, require

_TIME = {"%Y": "year", "%m": "month", "%d": "day", "%H": "hour", "%M": "minute", "%S": "second"}
_PEN = "(?P<pen>[^/]+?)"
_PARTS = {
    **{code: rf"(?P<{name}>\d\d)" for code, name in _TIME.items()},
    "%Y": r"(?P<year>(?:19|20)\d\d)",
    "{pen}": _PEN,
    "*": "[^/]*?",
}
_RULE = "like {pen}/*_%Y%m%d_%H%M%S, with each of %Y %m %d %H %M once, and at most four *"


def pen_and_time(name: str, pattern: str) -> tuple[str, datetime]:
    """From a path that ends in the pattern, with or without its suffix."""
    parts = re.split(f"({'|'.join(map(re.escape, _PARTS))})", pattern.replace("\\", "/"))
    counts = [parts.count(code) for code in (*_TIME, "{pen}")]
    is_valid = counts[:5] == [1] * 5 and max(counts) == 1 and parts.count("*") <= 4
    require(is_valid, "--names", pattern, _RULE)
    suffix = re.escape(PurePosixPath(name).suffix)
    wanted = "".join(_PARTS.get(part) or re.escape(part) for part in parts)
    found, with_longest_pen = (
        re.search(f"(?:^|/){own}(?:{suffix})?$", name, re.IGNORECASE)
        for own in (wanted, wanted.replace(_PEN, _PEN.replace("+?", "+")))
    )
    if not (found and with_longest_pen):
        raise UserError(f"{name} does not fit --names={pattern}. Use * for any other text in it.")
    fields = found.groupdict()
    if (pen := fields.get("pen", "")) != (other := with_longest_pen.groupdict().get("pen", "")):
        raise UserError(
            f"The pen of {name} could be {pen!r} or {other!r}. Spell out more of --names={pattern}."
        )
    try:
        time = datetime.fromisoformat(
            "{year}-{month}-{day} {hour}:{minute}:{second}".format_map({"second": "00"} | fields)
        )
    except ValueError as error:
        raise UserError(f"{name} gives no time by --names={pattern}: {error}.") from None
    return pen, time
