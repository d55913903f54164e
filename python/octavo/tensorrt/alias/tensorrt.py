"""Makes `import tensorrt` give octavo.tensorrt, if this folder is on the path."""

import importlib
import sys

sys.modules[__name__] = importlib.import_module("octavo.tensorrt")
