"""Exports a model from the Hub to a folder with quantised ONNX weights, as Reverie loads them.

It is for models of which only the safetensors can be had. It needs torch, transformers and onnx,
which the project does not: see `make models`.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import AutoModel, AutoModelForSequenceClassification

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *values: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(INPUTS, values, strict=True)))[0]


def export(name: str, folder: Path) -> None:
    scores = name.startswith("cross-encoder/")
    kind = AutoModelForSequenceClassification if scores else AutoModel
    model = FirstOutput(kind.from_pretrained(name, attn_implementation="eager")).eval()
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    ids, whole = torch.ones((2, 8), dtype=torch.int64), folder / "model.onnx"
    output = "logits" if scores else "last_hidden_state"
    axes = {own: {0: "texts", 1: "tokens"} for own in [*INPUTS, output]}
    axes[output] = {0: "texts"} if scores else axes[output]
    names = {"input_names": INPUTS, "output_names": [output], "dynamic_axes": axes}
    torch.onnx.export(model, (ids, ids.clone(), ids * 0), whole, dynamo=False, **names)
    quantised = folder / "model_quantized.onnx"
    quantize_dynamic(
        whole, quantised, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
    )
    whole.unlink()
    for file in ("tokenizer.json", "config.json", "1_Pooling/config.json"):
        with suppress(EntryNotFoundError, HfHubHTTPError):
            shutil.copyfile(hf_hub_download(name, file), folder / file)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(name, Path(sys.argv[1], name.rpartition("/")[2]))
