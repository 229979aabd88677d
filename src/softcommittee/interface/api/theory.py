"""The theories of learning over time, with a progress bar."""

from ...dynamics import prediction
from ...dynamics.one_pass import fixed_points as one_pass
from ..progress import add_progress_bar

predict = add_progress_bar(prediction.predict)
fixed_points = add_progress_bar(one_pass.fixed_points)
largest_learning_rate = add_progress_bar(one_pass.largest_learning_rate)
