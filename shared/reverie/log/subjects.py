"""Every subject that Reverie uses. Callers pass only checked agent ids, or `*` in a filter."""

# Kannaka's shipped agents put "memory" before the agent. Our servers map that order onto ours.
KANNAKA_ORDER = "KANNAKA.events.memory.*.*"
KANNAKA_ORDER_MAPPED = "KANNAKA.events.{{wildcard(1)}}.memory.{{wildcard(2)}}"

ANY_API = "KANNAKA.api.>"


def memory_event(agent: str, kind: str) -> str:
    return f"KANNAKA.events.{agent}.memory.{kind}"


def agent_and_kind(subject: str) -> tuple[str, str]:
    _, _, agent, _, kind = subject.split(".", 4)
    return agent, kind


def substrate_event(kind: str) -> str:
    return f"KANNAKA.events.substrate.{kind}"


def t3(kind: str, workspace: str) -> str:
    return f"platform.t3_memory.{kind}.{workspace}"


def api(agent: str, verb: str) -> str:
    return f"KANNAKA.api.{agent}.{verb}"


def admin(verb: str) -> str:
    return f"KANNAKA.admin.{verb}"


def status(service: str) -> str:
    return f"KANNAKA.admin.status.{service}"
