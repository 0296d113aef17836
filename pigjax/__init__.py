"""Pig behaviour recognition from video.

`pigjax.train(config, workdir)` trains and tests a model, and `pigjax.load(workdir)` opens it.
`pigjax.evaluate` scores it on other clips, `pigjax.explain` draws what it sees in one, and
`pigjax.export` packs it for use elsewhere. `pigjax.analyze` turns recordings into time budgets.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pigjax.analyzing import analyze
    from pigjax.evaluation import evaluate
    from pigjax.explanation import explain
    from pigjax.inference.classifier import load
    from pigjax.inference.export import export
    from pigjax.workflows import train

__all__ = ["analyze", "evaluate", "explain", "export", "load", "train"]

# Lets an editable install find `pigjax.configs` and `pigjax.datasets` from inside the checkout.
__path__ = pkgutil.extend_path(__path__, __name__)

_HOMES = {
    "analyze": "pigjax.analyzing",
    "evaluate": "pigjax.evaluation",
    "explain": "pigjax.explanation",
    "export": "pigjax.inference.export",
    "load": "pigjax.inference.classifier",
    "train": "pigjax.workflows",
}


def __getattr__(name: str) -> Any:
    """Imports JAX only once it is needed, which keeps the command line quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'pigjax' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
