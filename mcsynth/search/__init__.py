"""From a spec to the cheapest proved program that can be found."""

from .driver import search
from .settings import Outcome, Settings
