"""The theories that `predict` can use. Pass one of these in place of its name to change its settings."""

from .closures.methods import LargeAlpha, LocalGaussian, Mixture, Replica, ReplicaGaussian
from .dmft.method import DMFT
from .method import Method
from .one_pass.method import OnePass

__all__ = [
    "DMFT",
    "METHODS",
    "LargeAlpha",
    "LocalGaussian",
    "Method",
    "Mixture",
    "OnePass",
    "Replica",
    "ReplicaGaussian",
]

# Exact theories come first: the default is the first one that covers the scenario.
_METHOD_CLASSES: tuple[type[Method], ...] = (
    OnePass,
    DMFT,
    LocalGaussian,
    LargeAlpha,
    Mixture,
    ReplicaGaussian,
    Replica,
)
METHODS = {method_class.name: method_class for method_class in _METHOD_CLASSES}
