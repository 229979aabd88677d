"""A scenario resolved into the components that every theory and simulation works from."""

from dataclasses import dataclass
from functools import cached_property

from ..runtime.arrays import Array
from .activations import Activation, resolve_activation
from .inputs import InputDistribution, resolve_inputs
from .labels import LABEL_MODELS, LabelModel
from .losses import LOSSES, Loss
from .moments import FieldMoments
from .optimizers import Optimizer
from .rules import Rule, resolve_rule
from .sampling import FixedBatchSampling, FractionalBatchSampling, Sampling
from .scenario import Scenario


@dataclass(frozen=True)
class Components:
    """The parts of the problem that `scenario` states. Each is resolved once, on first use.

    Resolving a user's function compiles it, and raises `InputError` if it is invalid or `Omitted`.
    """

    scenario: Scenario

    @cached_property
    def activation(self) -> Activation:
        """The student's g."""
        return resolve_activation(self.scenario.activation)

    @cached_property
    def labels(self) -> LabelModel:
        """The teacher and its noise."""
        scenario, choice = self.scenario, self.scenario.teacher_activation
        activation = self.activation if choice is None else resolve_activation(choice, "teacher_activation")
        return LABEL_MODELS[scenario.labels](activation, scenario.output_weights()[1], scenario.noise)

    @property
    def activations(self) -> tuple[Activation, Activation]:
        """The student's g and the teacher's g*."""
        return self.activation, self.labels.activation

    @cached_property
    def loss(self) -> Loss:
        """The loss, whose δ trains the output weights and enters the rule."""
        return LOSSES[self.scenario.loss]

    @cached_property
    def rule(self) -> Rule:
        """The rule G that trains the hidden weights."""
        return resolve_rule(self.scenario.rule)

    @cached_property
    def inputs(self) -> InputDistribution:
        """The distribution of ξ."""
        return resolve_inputs(self.scenario.inputs)

    @cached_property
    def sampling(self) -> Sampling:
        """When each example is presented."""
        scenario = self.scenario
        if scenario.batch_fraction is None:
            return FixedBatchSampling(scenario.alpha, scenario.sampling, scenario.batch)
        return FractionalBatchSampling(scenario.alpha, scenario.sampling, scenario.batch_fraction)

    @cached_property
    def optimizer(self) -> Optimizer:
        """The parameter update and its rates."""
        learning_rate, weight_decay, output_learning_rate = self.scenario.schedules()
        return Optimizer(learning_rate, weight_decay, output_learning_rate, self.scenario.trains_outputs)

    @cached_property
    def initial_moments(self) -> FieldMoments:
        """Q, R and T at time 0."""
        return self.scenario.overlaps()

    @property
    def is_least_squares(self) -> bool:
        """Whether G = v g'(x) (label - output) on real labels, for which averages have closed forms."""
        return self.rule.name == "gradient-descent" and self.loss.is_squared and not self.labels.is_binary

    def compute_updates(self, fields: Array, student_outputs: Array, labels: Array) -> Array:
        """Compute G, (K, examples), from the student's `fields` (K, examples), its v (K,) and `labels`."""
        output, slopes = student_outputs @ self.activation(fields), self.activation.compute_slope(fields)
        delta = self.loss.compute_delta(output, labels)
        return self.rule(fields, slopes, student_outputs[:, None], output, labels, delta)
