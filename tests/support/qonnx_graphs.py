"""QONNX graphs made by hand or from an integer network, and qonnx's own execution of them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from modrec.frontend.gain import FrontEnd
from modrec.intnet import modelfile, ops

QONNX = "qonnx.custom_op.general"


class Graph:
    """Each call adds a node and returns its output's name. Arrays and numbers become constants."""

    def __init__(self, shape, opset=13):
        self.shape, self.opset, self.nodes, self.constants = shape, opset, [], []

    def __call__(self, op, *operands, name=None, **attributes):
        name = name or f"{op}_{len(self.nodes)}"
        domain = QONNX if op in ("Quant", "BipolarQuant", "MultiThreshold", "Trunc") else ""
        inputs = [o if isinstance(o, str) else self.constant(o) for o in operands]
        self.nodes.append(helper.make_node(op, inputs, [name], name, domain=domain, **attributes))
        return name

    def constant(self, value):
        array = np.asarray(value)
        array = array if isinstance(value, list) else array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def quant(self, x, scale, bits, signed=1, narrow=0, zero_point=0, **attributes):
        return self("Quant", x, scale, zero_point, bits, signed=signed, narrow=narrow, **attributes)

    def model(self, output, outputs):
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, [self.shape[0], outputs])],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(QONNX, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def to_qonnx(network):
    """The network with every scale 1, channels first. Signals are (1, C, L)."""
    height, width, channels = network.input.shape
    rank = 1 if width == 1 else 2
    g = Graph([1, channels, height, width][: 2 + rank])
    made = {}
    for node in network.nodes:
        x = [made[source] for source in node.inputs]
        match node:
            case ops.Input():
                y = g.quant("x", 1, node.bits, narrow=int(node.low == -node.high))
            case ops.Conv():
                weights = node.weights.transpose(0, 3, 1, 2)
                weights = weights.reshape(weights.shape[: 2 + rank])
                bits = int(np.abs(weights).max(initial=1)).bit_length() + 1
                y = g(
                    "Conv",
                    *(x[0], g.quant(weights, 1, bits), node.bias),
                    kernel_shape=node.kernel[:rank],
                    strides=node.stride[:rank],
                    dilations=node.dilation[:rank],
                    pads=np.transpose(node.padding[:rank]).ravel().tolist(),
                    group=node.groups,
                )
            case ops.Requantize():
                y = g(
                    "MultiThreshold",
                    *(x[0], node.thresholds),
                    out_dtype="INT16",
                    out_bias=float(node.base),
                    data_layout="NCHW" if rank == 2 else "NCW",
                )
            case ops.Add():
                y = g("Add", *(g("Mul", *pair) for pair in zip(x, node.factors, strict=True)))
            case ops.Concat():
                y = g("Concat", *x, axis=1)
            case ops.Slice():
                axes = [2, 0, 1][: 1 + rank]
                starts, stops = ([ends[axis] for axis in axes] for ends in (node.start, node.stop))
                y = g("Slice", x[0], starts, stops, list(range(1, 2 + rank)))
            case ops.Flatten():
                last = g("Transpose", x[0], perm=[0, *range(2, 2 + rank), 1])
                y = g("Reshape", last, [1, -1] + [1] * rank)
            case ops.PhaseSum():
                runs = g("Reshape", x[0], [1, -1, node.runs, node.period])
                y = g("ReduceSum", runs, [2], keepdims=0)
                y = g("Reshape", y, [1, -1, node.period, 1]) if rank == 2 else y
            case ops.Pool():
                window = {"kernel_shape": node.kernel[:rank], "strides": node.stride[:rank]}
                y = g("MaxPool" if isinstance(node, ops.MaxPool) else "AveragePool", *x, **window)
                if isinstance(node, ops.SumPool):
                    y = g("Mul", y, node.kernel[0] * node.kernel[1])
        made[node] = y
    return g.model(g("Flatten", made[network.output]), network.output.size)


def write_model(network, path, classes=None):
    """Save any integer network as a model file of ours."""
    low, high = network.input.limits
    length, *rest = network.input.shape
    front_end = FrontEnd(length=length, level=high / 2, low=low, high=high)
    metadata = modelfile.Metadata(
        classes=classes or [f"mod{index}" for index in range(network.output.size)],
        front_end=front_end if rest == [1, 2] else None,
    )
    modelfile.write_model(to_qonnx(network), metadata, path)
    return path
