"""The explorer's lessons: initial settings, each with an introduction and an exercise."""

from typing import Any, NamedTuple

from ...model.scenario import Scenario


class Lesson(NamedTuple):
    """A scenario, the options under its `[run]`, and Markdown that introduces it."""

    heading: str
    text: str
    exercise: str
    scenario: Scenario
    options: dict[str, Any]


_PLATEAU = Scenario(learning_rate=1, R0=0.001)

LESSONS = {
    "1. The plateau": Lesson(
        "Why does learning stall?",
        "A *student* network learns to imitate a *teacher* network from examples. Its error falls, stands "
        "still on a **plateau**, and falls again. On the plateau every student unit imitates the same blend "
        "of the teacher's units. Learning resumes once they *specialize*, each to a teacher unit of its own.",
        "Lower the **head start**, the overlap that each unit has with its own teacher unit at first. Each "
        "factor of ten adds the same delay, because the difference between the units grows exponentially.",
        _PLATEAU,
        {"time": 300},
    ),
    "2. No head start": Lesson(
        "What if the units start exactly alike?",
        "Nothing now tells a student unit which teacher unit to choose, and in the theory it never does. The "
        "theory describes infinitely many inputs. In a network with N inputs, chance gives each unit a head "
        "start of about 1/√N.",
        "Press **Simulate** to train real networks, and watch them leave the theory behind. Do networks "
        "with more inputs leave sooner or later?",
        _PLATEAU.replace(R0=0),
        {"time": 300},
    ),
    "3. The learning rate": Lesson(
        "Do larger steps get there sooner?",
        "Each step follows one random example, so it is partly progress and partly jitter. Progress grows "
        "with the learning rate, and jitter with its square.",
        "Raise the **learning rate** one notch at a time. The plateau rises, and it shortens only up to a "
        "point. Which rate is fastest, and at which does the error no longer reach zero?",
        _PLATEAU.replace(learning_rate=0.5),
        {"time": 300},
    ),
    "4. Overfitting": Lesson(
        "What if the examples run out?",
        "This student sees the same few noisy examples again and again. It learns their noise too, so its "
        "training error keeps falling while its error on new inputs rises. The theory that is fast enough "
        "for sliders is only an approximation here.",
        "Press **Add the exact theory** and **Simulate** to see how far off it is. Then cure the "
        "overfitting with **weight decay** or more examples.",
        Scenario(alpha=2, noise=0.5, learning_rate=0.5, R0=0.1),
        {"time": 50},
    ),
}


def build_user_lesson(scenario: Scenario, options: dict[str, Any]) -> Lesson:
    """Build the lesson for a scenario and run options given on the command line."""
    return Lesson(
        "Your scenario",
        "This is the scenario that you gave on the command line. A field that has no slider, such as a "
        "matrix or a schedule, stays as you gave it.",
        "Move a slider. Your own curve stays behind in grey.",
        scenario,
        options,
    )


# The lessons in the menu. The server prepends the user's lesson before any page opens.
menu_lessons = LESSONS
