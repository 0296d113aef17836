"""Sets the environment before any import starts XLA, which reads it only once."""

import importlib.util
import os

import jax

# Tests and their subprocesses share any GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Tiny models spend their time compiling. The demonstrations run without these, as users do.
QUICK_COMPILING = ["--xla_backend_optimization_level=0", "--xla_llvm_disable_expensive_passes=true"]
if jax.__version_info__ < (0, 11):
    QUICK_COMPILING.append("--xla_cpu_use_fusion_emitters=false")
if not importlib.util.find_spec("jax_plugins"):  # On a GPU, they would slow every kernel.
    os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILING))
