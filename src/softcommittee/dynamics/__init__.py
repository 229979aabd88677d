"""Theories of learning over time."""

import lazy_loader

# `softcommittee.methods` looks this submodule up as an attribute.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["methods"])
