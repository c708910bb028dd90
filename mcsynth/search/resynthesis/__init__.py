"""Compiling long straight-line code anew from its dataflow. See docs/kernels.md."""

from .search import Resynthesizer, is_supported

__all__ = ["Resynthesizer", "is_supported"]
