"""A function's digest follows everything that it reads, and an input that cannot be hashed is reported."""

import collections
import dataclasses
import datetime
import enum
import functools
import itertools
import math
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import cloudpickle
import numba
import numpy as np
import pytest
import scipy.interpolate
import scipy.optimize
import scipy.special
import scipy.stats
import xarray as xr

import softcommittee as sc
from softcommittee.model.activations import resolve_activation
from softcommittee.model.fingerprints.traversal import compute_fingerprint

# Each program defines `f`, and is followed by a statement that changes what `f` computes.
CHANGES = [
    ("f = lambda t: config.rate", "config.rate = 2"),
    ("f = lambda t: getattr(config, 'rate')", "config.rate = 2"),
    ("def f(t):\n import user_config\n return user_config.rate", "config.rate = 2"),
    ("def f(t):\n from user_config import rate as r\n return (lambda: r)()", "config.rate = 2"),
    ("def f(t):\n import user_config as c; x = t; return x * c.rate", "config.rate = 2"),
    ("class C: rate = 1\nf = lambda t: C.rate", "C.rate = 2"),
    ("class B: rate = 1\nclass C(B): pass\nc = C()\nf = lambda t: c.rate", "B.rate = 2"),
    ("class C:\n @property\n def r(self): return config.rate\nc = C()\nf = lambda t: c.r", "config.rate = 2"),
    ("def f(t, *, rate=1): return rate", "f.__kwdefaults__['rate'] = 2"),
    ("def f(t): return f.rate\nf.rate = 1", "f.rate = 2"),
    ("rate = 1\nf = lambda t: sum(rate for _ in range(2))", "rate = 2"),
    (
        "class C:\n def set(self, r): self.r = r\n def g(self, t): return self.r\nc = C(); c.set(1); f = c.g",
        "c.set(2)",
    ),
    ("class C:\n __slots__ = 'r'\n def __call__(self, t): return self.r\nf = C(); f.r = 1", "f.r = 2"),
    ("class C:\n __repr__ = __getstate__ = lambda self: 'C'\nc = C(); c.r = 1\nf = lambda t: c.r", "c.r = 2"),
    ("f = functools.partial(lambda d, t: d['r'], {'r': 1})", "f.args[0]['r'] = 2"),
    ("s = {1, 2}\nf = lambda t: max(s)", "s.add(3)"),
    ("a = np.zeros(5000)\nf = lambda t: a.sum()", "a[2500] = 1"),
    ("a = np.ones(4)\nf = lambda t: len(a)", "a = a.reshape(2, 2)"),
    ("a = np.ones(4)\nf = lambda t: a[0]", "a = a.view(np.int64)"),
    ("f = (lambda rates: lambda t: rates[0])([1])", "f.__closure__[0].cell_contents[0] = 2"),
    ("f = np.vectorize(lambda t: config.rate)", "config.rate = 2"),
]


@pytest.fixture
def config(monkeypatch):
    module = ModuleType("user_config")
    module.rate = 1.0
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def run_program(program, **variables):
    namespace = {"__name__": "user_program", "np": np, "functools": functools, "numba": numba, **variables}
    exec(program, namespace)
    return namespace


@pytest.mark.parametrize(("program", "change"), CHANGES)
def test_digest_changes_with_the_computed_value(config, program, change):
    namespace = run_program(program, config=config)
    function = namespace["f"]
    before, value = compute_fingerprint(function), function(1.0)
    assert before.untracked_input is None
    assert compute_fingerprint(function) == before
    exec(change, namespace)
    assert function(1.0) != value
    assert compute_fingerprint(function).digest != before.digest


@dataclasses.dataclass(frozen=True)
class Decay:
    rate: float = 1.0

    @functools.cached_property
    def scale(self):
        return 1 / self.rate

    def __call__(self, t):
        return math.exp(-t / self.scale)


class Mode(enum.Enum):
    FAST = 2


def build_deterministic_functions():
    times, rates = [0.0, 1, 2, 3], [4.0, 3, 1, 0.5]
    pair = collections.namedtuple("Pair", "rate power")(1, 2)
    options = SimpleNamespace(names={"a", "b", "c"}, mode=Mode.FAST)
    table = xr.DataArray(rates, {"t": times})
    scenario = sc.Scenario(learning_rate=Decay(), inputs={"power_law": 1.5})
    return [
        np.tanh,
        math.sqrt,
        scipy.special.expit,
        Decay(),
        lambda t: scipy.special.erf(t) * np.linalg.norm([t, math.pi]) + np.interp(t, times, rates),
        lambda t, xp=np: xp.exp(-t),
        lambda t: pair.rate * len(options.names) * options.mode.value,
        lambda t: float(table.sel(t=t)),
        lambda t: np.random.default_rng(int(t)).random(),
        lambda t: sc.predict(scenario, t) if t > 1 else 0,
        np.polynomial.Polynomial(rates),
        scipy.interpolate.CubicSpline(times, rates),
        scipy.interpolate.PchipInterpolator(times, rates),
        scipy.interpolate.interp1d(times, rates),
        scipy.interpolate.make_interp_spline(times, rates),
        scipy.interpolate.UnivariateSpline(times, rates),
    ]


@pytest.mark.parametrize("function", build_deterministic_functions())
def test_deterministic_function_keeps_its_digest_when_called_or_pickled(function):
    before = compute_fingerprint(function)
    assert (before.untracked_input, before.stale_function) == (None, None)
    function(1.0)
    assert compute_fingerprint(function) == before
    assert compute_fingerprint(cloudpickle.loads(cloudpickle.dumps(function))) == before


@pytest.mark.slow
def test_digests_are_equal_in_another_process():
    program = (
        "import runpy, sys; names = runpy.run_path(sys.argv[1]);"
        "print(*(names['compute_fingerprint'](f).digest for f in names['build_deterministic_functions']()))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, __file__], text=True)
    assert output.split() == [compute_fingerprint(f).digest for f in build_deterministic_functions()]


class Counter:
    count = 0

    def __call__(self, t):
        self.count += 1
        return self.count


def build_nondeterministic_functions():
    generator, iterator, path, memo, count = (
        np.random.default_rng(0),
        itertools.count(),
        Path(__file__),
        {},
        0,
    )

    def increment_count(t):
        nonlocal count
        count += 1
        return count

    def memoize_value(t):
        memo[t] = len(memo)
        return memo[t]

    def import_clock(t):
        from time import time

        return time()

    return [
        lambda t: time.time(),
        lambda t: datetime.datetime.now().second,
        lambda t: os.environ.get("RATE"),
        lambda t: os.getenv("RATE"),
        lambda t: path.read_text(),
        lambda t: open(__file__).close(),  # noqa: PTH123
        lambda t: t or np.loadtxt("rates.txt"),
        lambda t: t or sc.load("result.nc"),
        lambda t: random.random(),
        lambda t: np.random.rand(),  # noqa: NPY002
        lambda t, xp=np: xp.random.rand(),
        lambda t: np.random.default_rng().random(),
        lambda t, seed=None: np.random.default_rng(seed).random(),
        lambda t: generator.random(),
        lambda t: scipy.stats.norm.rvs(),
        lambda t: t or scipy.optimize.differential_evolution(abs, [(0, 1)]),
        lambda t: next(iterator),
        lambda t: eval("t"),
        increment_count,
        memoize_value,
        import_clock,
        Counter(),
    ]


@pytest.mark.parametrize("function", build_nondeterministic_functions())
def test_untracked_input_is_reported_and_the_saved_scenario_is_constant(function):
    scenario = sc.Scenario(learning_rate=function)
    saved = scenario.model_dump_json()
    assert compute_fingerprint(function).untracked_input
    function(1.0)
    assert scenario.model_dump_json() == saved


@pytest.mark.parametrize("decorator", ["numba.njit", "functools.cache"])
def test_cached_function_that_reads_a_global_is_reported_as_stale(config, decorator):
    namespace = run_program(
        f"f = {decorator}(lambda t: config.rate)\ng = {decorator}(lambda t: np.exp(t))", config=config
    )
    before = compute_fingerprint(namespace["f"])
    assert before.stale_function is None
    assert namespace["f"](0.0) == namespace["g"](0.0) == 1
    assert compute_fingerprint(namespace["f"]).digest == before.digest
    assert compute_fingerprint(namespace["f"]).stale_function
    assert compute_fingerprint(namespace["g"]).stale_function is None


@pytest.mark.parametrize(
    "program",
    [
        "f = numba.njit(lambda x: config.rate * x)",
        pytest.param(
            "g = numba.extending.register_jitable(lambda x: config.rate * x)\nf = lambda x: g(x)",
            marks=pytest.mark.slow,
        ),
        "config.g = numba.njit('f8(f8)')(lambda x: config.rate * x)\nf = lambda x: config.g(x)",
        pytest.param(
            "g = numba.vectorize(lambda x: config.rate * x)\nf = lambda x: g(x)", marks=pytest.mark.slow
        ),
    ],
)
def test_activation_is_compiled_once_for_each_value_of_a_global(config, program):
    function = run_program(program, config=config)["f"]
    first = resolve_activation(function)
    assert function(3.0) == first(3.0) == 3
    config.rate = 2.0
    assert resolve_activation(function)(3.0) == 6
    config.rate = 1.0
    assert resolve_activation(function) is first
