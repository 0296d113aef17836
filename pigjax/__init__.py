"""Pig behaviour recognition from video."""

import pkgutil

# Lets an editable install find `pigjax.configs` and `pigjax.datasets` from inside the checkout.
__path__ = pkgutil.extend_path(__path__, __name__)
