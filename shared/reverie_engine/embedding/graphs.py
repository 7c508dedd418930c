"""An ONNX transformer with its tokenizer, and what its files say of how to use it."""

import os
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from reverie.protocol.errors import Unavailable
from reverie_engine.embedding.sources import ModelFiles

_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_POOLINGS = {
    "mean": "mean_tokens",
    "cls": "cls_token",
    "lasttoken": "lasttoken",
    "max": "max_tokens",
}
_PLAIN_MODULES = ("Transformer", "Pooling", "Normalize")

# onnxruntime reads this as it starts. By the time that a call could say so, it has already made a
# device id, a database of events and an uploader.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Graph:
    def __init__(self, name: str, files: ModelFiles, most_tokens: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()  # Windows' own tracing ignores the variable
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(
                str(files.weights), options, providers=["CPUExecutionProvider"]
            )
            tokenizer = Tokenizer.from_file(files.tokenizer)
        except Exception as error:  # both raise plain exceptions
            raise Unavailable(f"cannot load the model {name}: {error}") from None
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=most_tokens)
        self.tokenizer = tokenizer.compile()
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        if others := sorted(set(self._inputs) - _INPUTS):
            raise Unavailable(f"the model {name} needs the input {others[0]}, which Reverie lacks")
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = ["sentence_embedding" if "sentence_embedding" in outputs else outputs[0]]

    def run(self, token_ids: list[int], type_ids: list[int] | None = None) -> NDArray[np.float32]:
        """One text a run: a quantised model's output depends on what else is in its batch."""
        ids = np.array([token_ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed["token_type_ids"] = np.array([type_ids], np.int64) if type_ids else np.zeros_like(ids)
        if "position_ids" in self._inputs:
            feed["position_ids"] = np.arange(len(token_ids), dtype=np.int64)[None]
        output: NDArray[np.float32] = self._session.run(
            self._output, {name: feed[name] for name in self._inputs}
        )[0][0]
        return output


def pooling_of(name: str, files: ModelFiles) -> tuple[str, bool]:
    """How the tokens' vectors become one, for a graph that does not see to that itself.

    Also whether the model's revision alone names the space. For other poolings, stored vectors of
    that name may be averages.
    """
    try:
        config: dict[str, Any] = (
            msgspec.json.decode(files.pooling.read_bytes(), type=dict) if files.pooling else {}
        )
        modules = (
            msgspec.json.decode(files.modules.read_bytes(), type=list[dict[str, Any]])
            if files.modules
            else []
        )
    except msgspec.DecodeError as error:
        raise Unavailable(f"cannot read the configuration of the model {name}: {error}") from None
    for kind in (str(module.get("type")).rpartition(".")[2] for module in modules):
        if kind not in _PLAIN_MODULES:
            raise Unavailable(f"the model {name} has a {kind} layer that its ONNX graph lacks")
    flags = [key[13:] for key, on in config.items() if key.startswith("pooling_mode_") and on]
    stated = config.get("pooling_mode") or flags or "mean"
    stated = "+".join(map(str, stated)) if isinstance(stated, list) else str(stated)
    mode = next((own for own, flag in _POOLINGS.items() if stated in (own, flag)), None)
    if mode is None or config.get("include_prompt") is False:
        what = "leaves its prompt out" if mode else f"uses {stated}"
        raise Unavailable(f"the pooling of the model {name} {what}, which Reverie cannot")
    return mode, mode == "mean" or flags == ["cls_token"]
