"""Every subject that Reverie uses. Callers pass only checked agent ids, or `*` in a filter."""

# Kannaka's shipped agents put "memory" before the agent. Our servers map that order onto ours.
KANNAKA_ORDER = "KANNAKA.events.memory.*.*"
KANNAKA_ORDER_MAPPED = "KANNAKA.events.{{wildcard(1)}}.memory.{{wildcard(2)}}"

PHI = "KANNAKA.substrate.phi"


def memory_event(agent: str, kind: str) -> str:
    return f"KANNAKA.events.{agent}.memory.{kind}"


def agent_and_kind(subject: str) -> tuple[str, str]:
    _, _, agent, _, kind = subject.split(".", 4)
    return agent, kind


def substrate_event(kind: str) -> str:
    return f"KANNAKA.events.substrate.{kind}"


def t3(kind: str, workspace: str) -> str:
    return f"platform.t3_memory.{kind}.{workspace}"


def worlds(kind: str, workspace: str) -> str:
    return f"platform.worlds.{kind}.{workspace}"


def workspace_of(subject: str) -> str:
    return subject.rpartition(".")[2]


def snapshot(agent: str) -> str:
    return f"KANNAKA.snapshots.{agent}.full"


def snapshot_chunk(agent: str, snapshot_id: str) -> str:
    return f"KANNAKA.snapshots.{agent}.chunk.{snapshot_id}"


def snapshot_part(agent: str) -> str:
    return f"KANNAKA.snapshots.{agent}.>"


def state(key: str) -> str:
    return f"KANNAKA.state.{key}"


def erasure(agent: str) -> str:
    return f"KANNAKA.admin.erasure.{agent}"


def running(key: str) -> str:
    return f"KANNAKA.admin.running.{key}"


def api(agent: str, verb: str) -> str:
    return f"KANNAKA.api.{agent}.{verb}"


def admin(verb: str) -> str:
    return f"KANNAKA.admin.{verb}"


def status(service: str) -> str:
    return f"KANNAKA.admin.status.{service}"
