"""Finding the files of the configured embedding model: on the Hub, or in a folder."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct

from reverie.embedding.space import DEFAULT_SPACE
from reverie.errors import Unavailable

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"


class ModelSettings(Struct, frozen=True):
    model: str = DEFAULT_SPACE.model
    url: str | None = None  # of an OpenAI-compatible endpoint
    api_key: str | None = None

    @classmethod
    def from_environment(cls) -> "ModelSettings":
        return cls(
            os.environ.get("REVERIE_MODEL") or DEFAULT_SPACE.model,
            os.environ.get("REVERIE_MODEL_URL") or None,
            os.environ.get("REVERIE_MODEL_API_KEY") or None,
        )


class ModelFiles(Struct):
    weights: Path
    tokenizer: Path
    pooling: Path | None
    revision: str


def fetch_configured_model() -> None:
    """Downloads the model now, so that a person sees the progress or the failure."""
    settings = ModelSettings.from_environment()
    if not settings.url:
        locate(settings.model)


def locate(model: str) -> ModelFiles:
    """The model's files. Once they are cached, the Hub is not contacted."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _in_folder(folder)
    revision = DEFAULT_SPACE.revision if model == DEFAULT_SPACE.model else None
    try:
        return _on_hub(model, revision, offline=True)
    except Unavailable:
        return _on_hub(model, revision, offline=False)


def _in_folder(folder: Path) -> ModelFiles:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise Unavailable(f"the model folder {folder} needs {_TOKENIZER} and model.onnx")
    with weights.open("rb") as file:
        revision = hashlib.file_digest(file, "sha256").hexdigest()[:40]
    pooling = folder / _POOLING
    return ModelFiles(
        weights, folder / _TOKENIZER, pooling if pooling.is_file() else None, revision
    )


def _on_hub(model: str, revision: str | None, *, offline: bool) -> ModelFiles:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def fetch(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(model, name, revision=revision, local_files_only=offline))
        except Exception as error:  # its HTTP client's errors share no base with its own
            unreachable = isinstance(error, LocalEntryNotFoundError) and not offline
            if isinstance(error, EntryNotFoundError) and not unreachable:
                return None
            raise Unavailable(
                f"cannot download the embedding model {model} ({type(error).__name__}). Check the "
                "name and the connection to huggingface.co, or set REVERIE_MODEL to a folder"
            ) from None

    # The weights come last, so that finding them in the cache means the rest is there too.
    tokenizer = fetch(_TOKENIZER)
    pooling = None if model == DEFAULT_SPACE.model else fetch(_POOLING)
    weights = next(filter(None, map(fetch, _WEIGHTS)), None)
    if tokenizer is None or weights is None:
        raise Unavailable(f"the embedding model {model} has no {_TOKENIZER} or no ONNX weights")
    return ModelFiles(weights, tokenizer, pooling, revision=tokenizer.parent.name)
