import os

# Tests and their subprocesses share a GPU. This must come before JAX starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
