"""A trained model as one file to share, which holds no patient id or picture."""

import contextlib
import io
import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from common import outputs
from common.errors import InputError, reading
from common.files import atomic, to_json
from common.networks import inference, model_files
from common.networks.trained import TrainedModel

PRODUCER = "lungild-breastus"


def export(model: TrainedModel[Any], out: Path, *, overwrite: bool = False) -> None:
    """`.keras` is a model for every command. `.onnx` is the networks alone, for other runtimes."""
    if out.suffix not in (".keras", ".onnx"):
        raise InputError(f"--out is {out}; it must end in .keras or .onnx.")
    if out.suffix == ".onnx" and not (find_spec("onnx") and find_spec("tf2onnx")):
        raise InputError("ONNX needs the `onnx` extra: pip install '.[onnx]'.")
    is_ours = _is_exported_keras if out.suffix == ".keras" else _is_exported_onnx
    outputs.require_file(out, "exported model", is_ours, inputs=model.inputs, overwrite=overwrite)
    if out.suffix == ".keras":
        model.save_as(out, exported=True)
    else:
        _write_onnx(model, out)


def _is_exported_keras(path: Path) -> bool:
    return bool(model_files.read_about(path).get("exported"))


def _is_exported_onnx(path: Path) -> bool:
    import onnx

    with reading(path, "ONNX"):
        return onnx.load(path).producer_name == PRODUCER


def _write_onnx(model: TrainedModel[Any], out: Path) -> None:
    """The whole ensemble, with its averaging over flipped views, and what it takes to read its output."""
    import onnx

    from common.networks import graphs

    network = graphs.ensemble(model.in_float32(), model.recipe.flip)
    # Keras exports only a model that it has seen run.
    shapes = [[inference.SMALLEST_BATCH, *(side or 64 for side in tensor.shape[1:])] for tensor in network.inputs]
    network([np.zeros(shape, np.float32) for shape in shapes])
    with atomic(out) as partial:
        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # it reports each Erfc, which is mended below
        with contextlib.redirect_stdout(io.StringIO()):
            network.export(partial, format="onnx", verbose=False)
        graph = onnx.load(partial)
        _replace_erfc(graph.graph)
        onnx.checker.check_model(graph)
        graph.producer_name = PRODUCER
        onnx.helper.set_model_props(graph, {"about": to_json(model.about())})
        onnx.save(graph, partial)


def _replace_erfc(graph: Any) -> None:
    """TensorFlow computes GELU with the complementary error function, which ONNX lacks. It is one minus Erf."""
    from onnx import helper, numpy_helper

    nodes = []
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        graph.initializer.append(numpy_helper.from_array(np.array(1, np.float32), one))
        nodes += [helper.make_node("Erf", node.input, [erf]), helper.make_node("Sub", [one, erf], node.output)]
    graph.ClearField("node")
    graph.node.extend(nodes)
