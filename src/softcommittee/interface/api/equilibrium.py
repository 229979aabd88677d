"""`equilibrium`, `transitions` and `sample`, with progress bars."""

from ...simulation.equilibrium import sampling
from ...statics import equilibrium as equilibrium_module
from ...statics import transitions as transitions_module
from ..progress import add_progress_bar

equilibrium = add_progress_bar(equilibrium_module.equilibrium)
transitions = add_progress_bar(transitions_module.transitions)
sample = add_progress_bar(sampling.sample)
