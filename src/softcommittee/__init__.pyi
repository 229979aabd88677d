from .dynamics import methods as methods
from .interface.api import predict as predict
from .model.scenario import Scenario as Scenario
from .runtime.errors import ComputationError as ComputationError
from .runtime.errors import InputError as InputError
