"""The simulator, compiled. Python and other kernels may call it."""

from ..term.jit import compiled
from . import pipeline

simulate = compiled(pipeline.simulate)
