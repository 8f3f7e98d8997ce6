"""Saving a figure's drawing as SVG or PDF."""

from ..display.drawing import render

__all__ = ["render"]
