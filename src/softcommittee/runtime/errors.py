"""The exceptions that public calls raise."""


class InputError(ValueError):
    """A request was refused before any computing. The message names the field and the remedy."""


class ComputationError(RuntimeError):
    """A computation diverged or did not converge, so it has no answer to return."""
