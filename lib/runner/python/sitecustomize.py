"""Starts the witness in a Python that the command installs itself, and then runs the user's own sitecustomize.

Any Python may read this file, Python 2 included.
"""

import sys

try:
    if sys.version_info >= (3, 6):
        import gpu_wheels_witness  # noqa: F401
except Exception:
    pass

# Python 2 empties a module that nothing refers to.
ours = sys.modules.pop("sitecustomize")
here = __file__.rpartition("/")[0]
finders = sys.path_importer_cache
finder = finders.get(here)
try:
    # With no finder for our folder, the import looks in the other folders on the path. If none has the module, the
    # ImportError is harmless, because `site` expects it.
    finders[here] = None if sys.version_info >= (3,) else __import__("imp").NullImporter("/dev/null")
    import sitecustomize  # noqa: F401
finally:
    finders[here] = finder
