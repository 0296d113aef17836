"""TFDS builders. Each module holds a `Builder`, and `data.dataset` names the module."""
