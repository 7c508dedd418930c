"""A chat model at an OpenAI-compatible endpoint, asked for JSON of a given shape."""

import time
from collections import Counter
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from reverie.protocol.errors import InvalidInput, Unavailable
from reverie_engine import settings

T = TypeVar("T")

_NAME = "the language model (REVERIE_LLM_URL)"
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 900.0
_MOST_TOKENS = 4096  # of an answer


class Junk(Unavailable):
    """The model answered, but not in the shape that was asked for."""


class LanguageModel:
    def __init__(self, name: str, url: str, api_key: str | None) -> None:
        import openai  # slow to load, and most installations have no model

        if urlsplit(url).scheme not in ("http", "https"):
            raise InvalidInput("REVERIE_LLM_URL must start with http:// or https://")
        self.name = name
        counted = ("calls", "failures", "prompt_tokens", "completion_tokens")
        self.figures = Counter({f"llm_{what}": 0 for what in counted})
        # Each is given, so that none of the user's OPENAI_* variables goes to another endpoint.
        self._client = openai.AsyncOpenAI(
            base_url=url.rstrip("/").removesuffix("/chat/completions"),
            api_key=api_key or "none",
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
            timeout=settings.llm_timeout(),
            max_retries=0,
        )
        self._pause, self._resume_at, self._failure = 0.0, 0.0, ""

    @classmethod
    def configured(cls) -> "LanguageModel | None":
        name, url = settings.llm(), settings.llm_url()
        if name and not url:
            raise InvalidInput(
                "REVERIE_LLM needs REVERIE_LLM_URL, such as http://localhost:11434/v1"
            )
        return cls(name or "default", url, settings.llm_api_key()) if url else None

    def check_rested(self) -> None:
        """After a failure it is left alone for a while, twice as long each time."""
        if time.monotonic() < self._resume_at:
            raise Unavailable(self._failure)

    async def ask(self, instructions: str, data: object, shape: type[T]) -> T:
        """Raises `Unavailable` or `Junk`. Neither quotes the endpoint, which may quote a memory."""
        import openai

        self.check_rested()
        self.figures["llm_calls"] += 1
        schema: Any = {"name": shape.__name__, "strict": True, "schema": _strict_schema(shape)}
        try:
            reply = await self._client.chat.completions.create(
                model=self.name,
                messages=[
                    {"role": "system", "content": instructions},
                    {"role": "user", "content": msgspec.json.encode(data).decode()},
                ],
                response_format={"type": "json_schema", "json_schema": schema},
                max_completion_tokens=_MOST_TOKENS,
            )
        except openai.APIStatusError as error:
            asked = error.response.headers.get("retry-after", "")
            raise self._failed(f"answered {error.status_code}", asked) from None
        except openai.APITimeoutError:
            raise self._failed("did not answer within REVERIE_LLM_TIMEOUT") from None
        except (openai.APIError, ValueError) as error:
            raise self._failed(f"failed: {type(error).__name__}") from None
        self._pause = 0
        try:
            if reply.usage:
                self.figures["llm_prompt_tokens"] += int(reply.usage.prompt_tokens or 0)
                self.figures["llm_completion_tokens"] += int(reply.usage.completion_tokens or 0)
            return msgspec.json.decode(reply.choices[0].message.content or "", type=shape)
        except (
            msgspec.DecodeError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            RecursionError,
        ):
            self.figures["llm_failures"] += 1
            raise Junk(f"{_NAME} did not answer with the JSON that it was asked for") from None

    async def close(self) -> None:
        await self._client.close()

    def _failed(self, how: str, retry_after: str = "") -> Unavailable:
        self.figures["llm_failures"] += 1
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        asked = min(int(retry_after), 3600) if retry_after.isdecimal() else 0
        self._resume_at, self._failure = (
            time.monotonic() + max(self._pause, asked),
            f"{_NAME} {how}",
        )
        return Unavailable(self._failure)


def _strict_schema(shape: type) -> dict[str, Any]:
    """With an object at the top and no other properties allowed, as structured output needs."""
    definitions = msgspec.json.schema(shape)["$defs"]
    for definition in definitions.values():
        definition["additionalProperties"] = False
    top: dict[str, Any] = definitions.pop(shape.__name__)
    return top | {"$defs": definitions} if definitions else top
