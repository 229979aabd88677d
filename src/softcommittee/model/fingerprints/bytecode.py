"""The variables, attributes and imports that a code object reads and writes."""

import dis
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import Literal, NamedTuple

_MUTATING_METHODS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop", "popitem"}
    | {"popleft", "remove", "reverse", "setdefault", "sort", "update"}
)


class Reference(NamedTuple):
    """A read of a variable and a chain of its attributes, such as `config.schedule.rate`."""

    scope: Literal["global", "closure", "local"]
    name: str
    attributes: tuple[str, ...]
    is_called_without_arguments: bool


class Import(NamedTuple):
    """The arguments of `__import__` for one statement, and the attributes that lead to the bound value."""

    module: str
    from_names: tuple[str, ...] | None
    level: int
    attributes: tuple[str, ...]


@dataclass
class CodeAnalysis:
    """The accesses of a code object, including those of the code nested in it."""

    references: list[Reference] = field(default_factory=list)
    imports: dict[str, list[Import]] = field(default_factory=dict)
    """The imports that bind each variable."""
    read_attributes: set[str] = field(default_factory=set)
    mutated_attributes: set[str] = field(default_factory=set)
    mutated_variables: set[str] = field(default_factory=set)
    """The globals and closure variables that are assigned, or modified in place."""
    loads_none: bool = False
    """Whether the constant None is used other than as a return value."""


@lru_cache(maxsize=4096)
def analyze_code(code: CodeType) -> CodeAnalysis:
    """Analyze the bytecode of a function. The result is shared, and must not be modified."""
    analysis = CodeAnalysis()
    _analyze_block(code, frozenset(code.co_freevars), analysis)
    return analysis


def _analyze_block(code: CodeType, closure_names: frozenset[str], analysis: CodeAnalysis) -> None:
    instructions = [i for i in dis.get_instructions(code) if i.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    # The container in `container[key] = value` starts at the same source position as the assignment.
    item_targets = {_get_start(i) for i in instructions if i.opname in ("STORE_SUBSCR", "STORE_SLICE")}
    for index, instruction in enumerate(instructions[:-1]):
        operation, name, successor = instruction.opname, instruction.argval, instructions[index + 1]
        is_mutated = (
            successor.argval in _MUTATING_METHODS
            if successor.opname == "LOAD_ATTR"
            else _get_start(instruction) in item_targets
        )
        if operation in ("LOAD_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            analysis.read_attributes.add(name)
            if is_mutated:
                analysis.mutated_attributes.add(name)
        elif operation == "STORE_ATTR":
            analysis.mutated_attributes.add(name)
        elif operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and name in closure_names):
            analysis.mutated_variables.add(name)
        elif operation == "LOAD_CONST":
            analysis.loads_none |= name is None and successor.opname != "RETURN_VALUE"
        elif operation == "IMPORT_NAME":
            _analyze_import(instructions[index - 2 :], analysis)
        elif variables := _get_loaded_variables(instruction):
            scope: Literal["global", "closure", "local"] = "closure" if name in closure_names else "local"
            if operation.endswith(("GLOBAL", "GLOBALS", "NAME")):
                scope = "global"
            chain = takewhile(lambda i: i.opname == "LOAD_ATTR", instructions[index + 1 :])
            attributes = tuple(i.argval for i in chain)
            call = instructions[index + 1 + len(attributes)]
            analysis.references += [Reference(scope, variable, (), False) for variable in variables[:-1]]
            analysis.references.append(
                Reference(scope, variables[-1], attributes, call.opname == "CALL" and call.arg == 0)
            )
            if is_mutated and scope != "local":
                analysis.mutated_variables.add(name)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _analyze_block(constant, closure_names & set(constant.co_freevars), analysis)


def _get_start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    positions = instruction.positions
    return (positions.lineno, positions.col_offset) if positions else None


def _get_loaded_variables(instruction: dis.Instruction) -> tuple[str, ...]:
    """The variables that an instruction pushes. A superinstruction has two operands."""
    if instruction.opname == "STORE_FAST_LOAD_FAST":
        return (instruction.argval[1],)
    if instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_")):
        return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return ()


def _analyze_import(instructions: list[dis.Instruction], analysis: CodeAnalysis) -> None:
    """Record the variables bound by the import statement with which `instructions` starts."""
    level, from_names, module = (instruction.argval for instruction in instructions[:3])
    attributes: list[str] = []
    remaining_count = len(from_names) if from_names else 1
    for instruction in instructions[3:]:
        if instruction.opname == "IMPORT_FROM":
            attributes.append(instruction.argval)
        elif instruction.opname.startswith("STORE_"):
            name = instruction.argval[0] if isinstance(instruction.argval, tuple) else instruction.argval
            analysis.imports.setdefault(name, []).append(Import(module, from_names, level, tuple(attributes)))
            attributes, remaining_count = [], remaining_count - 1
            if not remaining_count:
                return
