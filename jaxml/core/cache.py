"""Compiled programs that outlive the process."""

import os
from pathlib import Path

import jax


def cache_compilations(folder: str | os.PathLike[str] | None = None) -> Path:
    """Keep all that JAX compiles in `folder`, by default the user's cache. Call it before any fit.

    Whoever can write there can run code as you, so a folder that others can write is refused.
    """
    import platformdirs
    from jax.experimental.compilation_cache import compilation_cache

    folder = Path(folder or platformdirs.user_cache_path("jaxml") / "programs").expanduser()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    found = folder.stat()
    if hasattr(os, "getuid") and (found.st_uid != os.getuid() or found.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}: choose another folder, or chmod go-w")
    compilation_cache.reset_cache()  # or an earlier folder, or the lack of one, would stay in use
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return folder
