"""Marks regions of an MPI program for the fpmpi profiler, and reads its profiles."""

from ._profile import Profile, Row, load
from ._region import region

__all__ = ["Profile", "Row", "load", "region"]
