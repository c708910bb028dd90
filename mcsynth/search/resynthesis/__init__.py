"""Compiling long straight-line code anew from its dataflow. See docs/kernels.md."""

from .search import Resynthesizer

__all__ = ["Resynthesizer"]
