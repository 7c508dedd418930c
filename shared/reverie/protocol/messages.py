"""Chat messages, as OpenAI's, Anthropic's and LangChain's libraries write them."""

from typing import Any

_TIMES = ("timestamp", "created_at", "createdAt", "create_time", "time")
_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}
_TOOL_ITEMS = ("function_call", "function_call_output", "reasoning")
_NOT_TURNS = {
    "system": "system prompts",
    "developer": "system prompts",
    "tool": "tool calls and results",
    "function": "tool calls and results",
}
_NOT_TEXT = ("tool_result", "tool_use", "thinking", "reasoning")
# They say how a message was made, and nothing that it said.
_MACHINERY = {"type", "additional_kwargs", "response_metadata", "usage_metadata", "example"}
_MACHINERY |= {"tool_calls", "invalid_tool_calls", "tool_call_id", "function_call", "refusal"}


def as_message(item: dict[str, Any]) -> dict[str, Any] | None:
    """Its `role`, its text as `content`, any `source` and `ts`, and its other fields."""
    found = _with_role(item)
    if found is None:
        return None
    message = {name: value for name, value in found.items() if name not in _MACHINERY}
    stated = [message.pop(name) for name in _TIMES if name in message]
    implied = {"source": message.pop("name", None), "ts": next(filter(None, stated), None)}
    content = message.get("content", message.pop("parts", None))
    message["content"] = text_of(content) if isinstance(content, list | None) else content
    return message | {name: own for name, own in implied.items() if own and not message.get(name)}


def text_of(content: object) -> str:
    """Of content in parts, the text: no pictures, tool traffic or reasoning."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    spoken = (part for part in content if not isinstance(part, dict) or _is_spoken(part))
    texts = (part.get("text") if isinstance(part, dict) else part for part in spoken)
    return "\n".join(text for text in texts if text and isinstance(text, str))


def why_left_out(role: str, content: object) -> str | None:
    """What kind of message it is, if it is no turn of the chat."""
    blank = isinstance(content, str) and not content.strip()
    return _NOT_TURNS.get(role.lower()) or ("messages with no text" if blank else None)


def is_langchain(item: dict[str, Any]) -> bool:
    return "role" not in item and _with_role(item) is not None


def _is_spoken(part: dict[str, Any]) -> bool:
    return part.get("type") not in _NOT_TEXT


def _with_role(item: dict[str, Any]) -> dict[str, Any] | None:
    if isinstance(item.get("role"), str) and item["role"]:
        return item
    kind = item.get("type")
    if not isinstance(kind, str):
        return None
    if kind in _TOOL_ITEMS and "memory_id" not in item and not isinstance(item.get("content"), str):
        return {"role": "tool"}
    inner = item.get("kwargs" if kind == "constructor" else "data")
    if kind == "constructor" and isinstance(inner, dict) and isinstance(item.get("id"), list):
        kind = "".join(map(str, item["id"][-1:])).lower().partition("message")[0]
    elif not isinstance(inner, dict):
        # A plain row may have a `type` of its own.
        inner = item if kind in ("human", "ai") or "additional_kwargs" in item else None
    role = _LANGCHAIN_ROLES.get(kind) or (kind == "chat" and inner and inner.get("role"))
    if not (inner and isinstance(role, str)):
        return None
    return {name: value for name, value in inner.items() if name != "id"} | {"role": role}
