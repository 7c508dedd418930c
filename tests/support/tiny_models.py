"""Small ONNX models whose outputs a test can foresee, with the default model's tokenizer."""

import json
import shutil

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer

from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.sources import locate

TOKENS = 30_522
TABLE = np.random.default_rng(0).normal(size=(TOKENS, 4)).astype(np.float32)


def ids_of(text):
    tokenizer = Tokenizer.from_file(locate(DEFAULT_SPACE.model).tokenizer)
    tokenizer.padding = None
    return tokenizer.compile().encode(text).ids


def embedding_model(folder, *, inputs=(), files=None, external=False):
    """Each token's vector is its row of `TABLE`."""
    node = helper.make_node("Gather", ["table", "input_ids"], ["out"])
    return _saved(folder, [node], {"table": TABLE}, inputs, files, external)


def cross_encoder(folder, word):
    """It is sure of any text that has the word, and of no other."""
    table = np.full((TOKENS, 1), -12, np.float32)
    table[ids_of(word)[1]] = 12
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["each"]),
        helper.make_node("ReduceMax", ["each"], ["out"], axes=[1], keepdims=0),
    ]
    return _saved(folder, nodes, {"table": table}, ["token_type_ids"], None, False)


def _saved(folder, nodes, weights, inputs, files, external):
    names = ["input_ids", *inputs]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, None]) for name in names],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    (folder / "1_Pooling").mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(
        model, folder / "model.onnx", save_as_external_data=external, location="model.onnx_data"
    )
    shutil.copy(locate(DEFAULT_SPACE.model).tokenizer, folder / "tokenizer.json")
    for name, content in (files or {}).items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)
