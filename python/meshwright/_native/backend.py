"""nanobind's runtime, the one part that depends on the version of Python: the wheel's own, else the published one."""

import importlib
import importlib.util

_BUNDLED = f"{__package__}.bundled_backend"

fill = importlib.import_module(_BUNDLED if importlib.util.find_spec(_BUNDLED) else "nanobind_backend").fill
