"""How a prior reads a model's ``pm.Data`` without being its descendant.

Posterior prediction redraws from its prior any variable downstream of data that ``pm.set_data``
has changed, so a g-prior that took X as a parameter would lose its fit to every new X. It takes a
proxy, which has no inputs. Whenever a log-density is derived or a function is compiled, the proxy
is replaced by the variable of that name in the same graph. The prior therefore reads the X that the
likelihood reads, in a copy made by ``pm.do`` or ``pm.observe`` too.
"""

import numpy as np
from pymc.logprob.rewriting import logprob_rewrites_db
from pytensor.compile import SharedVariable, optdb
from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.tensor import TensorVariable


class DataProxy(Op):
    """The value of some data. In a graph that lacks them, it is that of the declared model."""

    __props__ = ("data",)

    def __init__(self, data: SharedVariable) -> None:
        self.data = data

    def __str__(self) -> str:
        return f"bayesift.DataProxy({self.data.name})"

    def make_node(self) -> Apply:  # type: ignore[override]
        return Apply(self, [], [self.data.type()])

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray]]
    ) -> None:  # type: ignore[override]
        outputs[0][0] = self.data.get_value()


def data_proxy(data: TensorVariable) -> TensorVariable:
    """A variable with the value of the ``pm.Data`` ``data``, which is not among its ancestors."""
    return DataProxy(data).make_node().outputs[0]


class _BindProxies(GraphRewriter):
    def apply(self, fgraph: FunctionGraph) -> None:
        nodes = [node for node in fgraph.apply_nodes if isinstance(node.op, DataProxy)]
        named = {variable.name: variable for variable in fgraph.variables} if nodes else {}
        for node in sorted(nodes, key=str):
            (output,), name = node.outputs, node.op.data.name
            # PyMC gives the first name to an intervention that refers to the data it replaces.
            data = named.get(f"do_{name}", named.get(name))
            if data is not None:
                fgraph.replace(output, output.type.filter_variable(data), reason="proxy")


logprob_rewrites_db.register("bayesift_data_proxies", _BindProxies(), "basic", position=-1)
optdb.register(
    "bayesift_data_proxies",
    _BindProxies(),
    "fast_run",
    "fast_compile",
    "minimum_compile",
    position=-1,
)
