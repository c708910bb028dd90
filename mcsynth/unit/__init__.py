"""Translation units: functions loaded from an object or assembly file, and printed back into it.

The loader is trusted. The printer is not, because its text is loaded again and validated.
"""

from .definition import Definition
from .unit import Unit, read_unit

__all__ = ["Definition", "Unit", "read_unit"]
