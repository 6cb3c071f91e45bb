"""The expressions that a formula may hold, as data and never as code.

An expression is a tree of dicts that JSON can store:

- ``{"column": name}``
- ``{"value": literal}``
- ``{"call": name, "args": [trees], "options": {name: literal}, "state": learnt}``

``evaluate`` looks each call up in the fixed tables below. Nothing is passed to ``eval``, when
fitting or afterwards, so a saved file can ask for no more than a formula can.
"""

import ast
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesift.data.arguments import Column, Json
from bayesift.data.errors import DataError
from bayesift.data.source import as_numbers
from bayesift.data.tables.bends import bend_columns, learn_bend

Tree: TypeAlias = Json
#: Gives a column of the data by name.
Reader: TypeAlias = Callable[[str], pd.Series]

MAX_BASIS = 100

_UNARY = (
    *("abs", "sign", "sqrt", "cbrt", "square", "floor", "ceil"),
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"),
)
_BINARY = ("minimum", "maximum", "power")
# name: (function, number of arguments). The count keeps NumPy's `out` argument out of reach.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY},
    **{name: (getattr(np, name), 2) for name in _BINARY},
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_OPERATORS: dict[str, tuple[Callable[..., Any], int]] = {
    "Add": (np.add, 2),
    "Sub": (np.subtract, 2),
    "Mult": (np.multiply, 2),
    "Div": (np.divide, 2),
    "FloorDiv": (np.floor_divide, 2),
    "Mod": (np.mod, 2),
    "Pow": (np.power, 2),
    "USub": (np.negative, 1),
    "UAdd": (np.positive, 1),
    "Lt": (np.less, 2),
    "LtE": (np.less_equal, 2),
    "Gt": (np.greater, 2),
    "GtE": (np.greater_equal, 2),
    "Eq": (np.equal, 2),
    "NotEq": (np.not_equal, 2),
    "BitAnd": (np.logical_and, 2),
    "BitOr": (np.logical_or, 2),
    "Invert": (np.logical_not, 1),
}
_BOUNDS = ("lower_bound", "upper_bound")
# The transforms that learn from the data, with their options in positional order. All but s are
# formulaic's.
_STATEFUL = {
    "s": (),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS, "extrapolation"),
    "cr": ("df", "knots", *_BOUNDS, "constraints", "extrapolation"),
    "cc": ("df", "knots", *_BOUNDS, "constraints", "extrapolation"),
}
_ALIASES = {"cs": "cr", "ns": "cr", "absolute": "abs"}


def function_name(node: ast.expr) -> str:
    """The name under which a called function is listed; ``np.log`` is ``log``."""
    name = ast.unparse(node).removeprefix("np.").removeprefix("numpy.")
    return _ALIASES.get(name, name)


def literal(node: ast.expr) -> object:
    """A number, text, True, False, None, or a flat list of them."""
    if isinstance(node, ast.List | ast.Tuple):
        return [literal(item) for item in node.elts]
    inner = node.operand if isinstance(node, ast.UnaryOp) else node
    if isinstance(inner, ast.Constant) and isinstance(inner.value, str | int | float | None):
        return ast.literal_eval(node)
    raise ValueError(f"write out the value of {ast.unparse(node)}")


def build(node: ast.expr, resolve: Callable[[str], str]) -> Tree:
    """Turn Python syntax into a tree, or raise ValueError for what the grammar lacks.

    ``resolve`` gives the column that an identifier stands for.
    """

    def call(name: str, *args: ast.expr) -> Tree:
        return {"call": name, "args": [build(arg, resolve) for arg in args]}

    match node:
        case ast.Name(id=name):
            return {"column": resolve(name)}
        case ast.Constant():
            return {"value": literal(node)}
        case ast.Attribute() if function_name(node) in ("pi", "e"):
            return {"value": getattr(np, function_name(node))}
        case ast.UnaryOp(op=op, operand=operand) if type(op).__name__ in _OPERATORS:
            return call(type(op).__name__, operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op).__name__ in _OPERATORS:
            return call(type(op).__name__, left, right)
        case ast.Compare(ops=[comparison]) if type(comparison).__name__ in _OPERATORS:
            return call(type(comparison).__name__, node.left, node.comparators[0])
        case ast.Call(func=ast.Name(id="I"), args=[inner], keywords=[]):
            return build(inner, resolve)
        case ast.Call(func=function, args=args, keywords=keywords):
            name = function_name(function)
            if name in _STATEFUL and args:
                return {**call(name, args[0]), "options": _options(name, args[1:], keywords)}
            if name not in _FUNCTIONS:
                allowed = ", ".join(["I", "C", *_STATEFUL, *_FUNCTIONS])
                raise ValueError(f"{name} is not among the allowed functions ({allowed})")
            if keywords or len(args) != _FUNCTIONS[name][1]:
                raise ValueError(f"{name} takes {_FUNCTIONS[name][1]} unnamed argument(s)")
            return call(name, *args)
    raise ValueError("only arithmetic, comparisons and the listed functions are allowed")


def _options(name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> Json:
    if len(args) > len(_STATEFUL[name]):
        raise ValueError(f"{name} has too many arguments")
    options = dict(zip(_STATEFUL[name], map(literal, args), strict=False))
    options.update({str(keyword.arg): literal(keyword.value) for keyword in keywords})
    # The model always has an intercept, which a complete basis would repeat.
    if name in ("cr", "cc"):
        if options.setdefault("constraints", "center") != "center":
            raise ValueError(f"the model has its own intercept, so {name} is always centred")
        if options.get("df") in (0, 1):
            raise ValueError(f"the df of {name} must be at least 2")
    if name == "poly" and options.get("degree") == 0:
        raise ValueError("the degree of poly must be at least 1")
    if name == "bs" and options.get("include_intercept"):
        raise ValueError("the model has its own intercept, so leave out include_intercept")
    _check_options(name, options)
    return options


def _check_options(name: str, options: Json) -> None:
    for option, value in options.items():
        if option not in _STATEFUL[name]:
            raise ValueError(f"{name} has no option {option!r}")
        if option in ("df", "degree", "knots") and value is not None:
            size = len(value) if isinstance(value, list) else value
            if not isinstance(size, int) or not 0 <= size <= MAX_BASIS:
                raise ValueError(f"the {option} of {name} must be whole, to a limit of {MAX_BASIS}")


def columns_of(tree: Tree) -> Iterator[str]:
    """The data columns that an expression reads."""
    if "column" in tree:
        yield tree["column"]
    for arg in tree.get("args", ()):
        yield from columns_of(arg)


def evaluate(tree: Tree, column: Reader) -> np.ndarray | pd.Series:
    """The values of an expression: (n,), or (n, k) for a basis.

    The first evaluation writes what a transform learnt, such as a mean or knots, into the tree.
    Later ones reuse it.
    """
    if "value" in tree:
        value = tree["value"]
        # As a float, a huge power overflows to infinity at once.
        return value if isinstance(value, str) else np.float64(value)
    if "column" in tree:
        return as_numbers(column(tree["column"]), f"Column {tree['column']!r}")
    name, args = tree["call"], tree["args"]
    if name in _STATEFUL:
        return _transform(tree, _numbers(evaluate(args[0], column)))
    function, count = _FUNCTIONS.get(name) or _OPERATORS.get(name) or (None, 0)
    if function is None or len(args) != count:
        raise DataError(f"{name!r} is not a function that a formula may use.")
    if name in ("Eq", "NotEq") and any(isinstance(arg.get("value"), str) for arg in args):
        return function(*(_text(arg, column) for arg in args))
    values = [_numbers(evaluate(arg, column)) for arg in args]
    if len({value.ndim for value in values} - {0}) > 1:
        raise ValueError("to multiply a basis by a column, join them with a colon")
    result = function(*values)
    if result.dtype == bool and any(np.isnan(value).any() for value in values):
        raise ValueError("it compares values that are undefined")
    return result


def _numbers(values: Column) -> np.ndarray:
    return np.asarray(values, dtype=np.float64)


def _text(tree: Tree, column: Reader) -> np.ndarray:
    if "column" in tree:
        return column(tree["column"]).astype(str).to_numpy(dtype=object)
    return np.asarray(evaluate(tree, column), dtype=object)


def _transform(tree: Tree, values: np.ndarray) -> np.ndarray:
    name, options = tree["call"], tree["options"]
    _check_options(name, options)
    if values.ndim != 1:
        raise ValueError(f"{name} takes a single column")
    if not np.isfinite(values).all():
        # Passed on, so that the caller names the rows at fault.
        return values
    if name == "s":
        tree["state"] = tree.get("state") or learn_bend(values)
        return bend_columns(values, tree["state"])
    from formulaic.transforms import TRANSFORMS

    if name == "poly" and "state" not in tree and len(set(values)) <= options.get("degree", 1):
        raise ValueError("the degree must be below the number of distinct values")
    state = _thaw(tree.get("state", {}))
    transform: Any = TRANSFORMS[name]
    result = transform(values, **options, _state=state)
    tree.setdefault("state", _freeze(state))
    result = getattr(result, "__wrapped__", result)
    return np.column_stack(list(result.values())) if isinstance(result, dict) else result


def _freeze(state: Json) -> Json:
    # poly keeps its recurrence in dicts keyed 0, 1, ..., which a list stores as well.
    return {
        key: np.asarray([v for _, v in sorted(x.items())] if isinstance(x, dict) else x).tolist()
        for key, x in state.items()
    }


def _thaw(state: Json) -> Json:
    return {key: np.array(x) if isinstance(x, list) else x for key, x in state.items()}
