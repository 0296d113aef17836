"""The shipped configs. Each module holds a `get_config(preset)`."""
