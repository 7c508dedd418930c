"""Finding the files of the configured embedding model: on the Hub, or in a folder."""

import hashlib
import mmap
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec import Struct

from reverie.client.problems import log
from reverie.protocol.errors import Unavailable
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine import settings

RERANKER = "REVERIE_RERANKER"

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING, _MODULES = "1_Pooling/config.json", "modules.json"
# How a graph names a file beside it that holds its weights.
_EXTERNAL_DATA = re.compile(rb"\n\x08location\x12(.)([\w-][\w.-]{0,120})", re.DOTALL)

# Gives a file by its model, name and revision, or None if it is not there.
_Finder = Callable[[str, str, str | None], Path | None]


class ModelSettings(Struct, frozen=True):
    model: str = DEFAULT_SPACE.model
    url: str | None = None  # of an OpenAI-compatible endpoint
    api_key: str | None = None
    query_prefix: str = ""  # what some models were trained to find before each text
    text_prefix: str = ""

    @classmethod
    def from_environment(cls) -> "ModelSettings":
        model = settings.model() or DEFAULT_SPACE.model
        prefixes = (
            f"{own} " if own else "" for own in (settings.query_prefix(), settings.text_prefix())
        )
        return cls(model, settings.model_url(), settings.model_api_key(), *prefixes)


class ModelFiles(Struct):
    weights: Path
    tokenizer: Path
    pooling: Path | None
    modules: Path | None
    revision: str


def fetch_configured_model() -> None:
    """Downloads the model now, so that a person sees the progress or the failure."""
    configured = ModelSettings.from_environment()
    if not configured.url:
        locate(configured.model)
    if reranker := settings.reranker():
        locate(reranker, RERANKER)


def locate(model: str, setting: str = "REVERIE_MODEL") -> ModelFiles:
    """The model's files. Once they are cached, the Hub is not contacted."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _in_folder(folder)
    if model.startswith(("/", "~", "./", "../")):
        raise Unavailable(f"{setting} names the folder {model}, which does not exist")
    try:
        if (files := _in_repository(model, _cached)) is None:
            log.info("downloading the model %s", model)
            files = _in_repository(model, _downloaded)
    except Exception as error:  # the Hub client's errors share no base with its HTTP client's
        raise Unavailable(
            f"cannot download the model {model} ({type(error).__name__}). Check the name in "
            f"{setting} and the connection to huggingface.co, or set it to a folder"
        ) from None
    if files is None:
        raise Unavailable(f"the model {model} has no {_TOKENIZER} or no ONNX weights")
    return files


def _in_folder(folder: Path) -> ModelFiles:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise Unavailable(f"the model folder {folder} needs {_TOKENIZER} and model.onnx")
    digests = []
    for path in (weights, *(weights.with_name(name) for name in _data_beside(weights))):
        if not path.is_file():
            raise Unavailable(f"the model folder {folder} lacks {path.name}")
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    revision = (
        digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()
    ).hex()
    pooling, modules = (
        own if own.is_file() else None for own in (folder / _POOLING, folder / _MODULES)
    )
    return ModelFiles(weights, folder / _TOKENIZER, pooling, modules, revision[:40])


def _data_beside(weights: Path) -> list[str]:
    if not weights.stat().st_size:
        return []
    with weights.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as graph:
        return sorted({name[: size[0]].decode() for size, name in _EXTERNAL_DATA.findall(graph)})


def _in_repository(model: str, find: _Finder) -> ModelFiles | None:
    is_default = model == DEFAULT_SPACE.model
    tokenizer = find(model, _TOKENIZER, DEFAULT_SPACE.revision if is_default else None)
    if tokenizer is None:
        return None
    revision = tokenizer.parent.name  # the rest must match, even if the repository moves on
    pooling, modules = (
        None if is_default else find(model, own, revision) for own in (_POOLING, _MODULES)
    )
    # The weights come last, so that finding them in the cache means the rest is there too.
    # The default model's other weights give other vectors than its space stands for.
    for name in _WEIGHTS[:1] if is_default else _WEIGHTS:
        if weights := find(model, name, revision):
            beside = [] if is_default else _data_beside(weights)
            found = [
                find(model, str(PurePosixPath(name).with_name(own)), revision) for own in beside
            ]
            return (
                ModelFiles(weights, tokenizer, pooling, modules, revision) if all(found) else None
            )
    return None


def _cached(model: str, name: str, revision: str | None) -> Path | None:
    """Only reads the disk. `hf_hub_download` can call the Hub even with `local_files_only`."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(model, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _downloaded(model: str, name: str, revision: str | None) -> Path | None:
    from huggingface_hub import constants, hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    # Else it fetches a list of AI tools, and reports the one that we run under. The variable of
    # this name would come too late if the library has been imported already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        try:
            return Path(hf_hub_download(model, name, revision=revision, token=False))
        except Exception as error:
            if not _asks_for_login(error):
                raise
        # Only a private model or mirror learns who the user is.
        return Path(hf_hub_download(model, name, revision=revision))
    except RemoteEntryNotFoundError:
        return None


def _asks_for_login(error: Exception) -> bool:
    from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

    if isinstance(error, RepositoryNotFoundError):  # as a private one seems to a stranger
        return True
    refusal = error if isinstance(error, HfHubHTTPError) else error.__cause__
    return isinstance(refusal, HfHubHTTPError) and refusal.response.status_code in (401, 403)
