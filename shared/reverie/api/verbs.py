"""The table of verbs. NATS endpoints, both clients and the CLI are all made from it."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from msgspec import Struct

from reverie.api import observing, replies, requests, simulation, worlds

P = ParamSpec("P")
R = TypeVar("R", bound=Struct)

Access = Literal["read", "write", "erase", "internal"]


class _Awaiting(Protocol):
    async def call(self, verb: "Verb[..., R]", request: Struct) -> R: ...


class _Blocking(Protocol):
    def call(self, verb: "Verb[..., R]", request: Struct) -> R: ...


class Verb(Generic[P, R]):
    """A request type and its reply type. On a client, it is a method with the request's fields."""

    def __init__(
        self,
        request: Callable[P, Struct],
        reply: type[R],
        summary: str,
        access: Access = "read",
        service: str = "recall",
    ) -> None:
        self.request = cast(type[Struct], request)
        self.reply = reply
        self.summary = self.__doc__ = summary
        self.access = access
        self.service = service

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, client: None, owner: type) -> "Verb[P, R]": ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, R]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else partial(self._call_on, client)

    def _call_on(self, client: Any, /, *values: Any, **fields: Any) -> Any:
        return client.call(self, self.request(*values, **fields))


class AdminVerb(Verb[P, R]):
    """A verb about the whole server, on `KANNAKA.admin.<verb>`."""


class Verbs:
    remember = Verb(requests.Remember, replies.Written, "Store a memory", "write")
    remember_many = Verb(requests.RememberMany, replies.WrittenMany, "Store many memories", "write")
    revise = Verb(requests.Revise, replies.Written, "Change some fields of a memory", "write")
    forget = Verb(requests.Selection, replies.Ended, "End memories, and keep their past", "write")
    erase = Verb(requests.Selection, replies.Ended, "Remove memories from all time", "erase")
    append = Verb(requests.Append, replies.Appended, "Store events of mixed kinds", "write")
    recall = Verb(requests.Recall, replies.Recalled, "Find the memories that best match a query")
    get = Verb(requests.Get, replies.Found, "Read one memory")
    history = Verb(requests.History, replies.Versions, "Read a memory's versions, oldest first")
    list = Verb(requests.List, replies.Listed, "Page through memories, newest first")
    stats = Verb(requests.View, replies.Stats, "Count memories, and hash them into a digest")
    diff = Verb(requests.Diff, replies.Changes, "Show what changed between two times")
    constellation = Verb(observing.Constellation, observing.Sky, "Lay memories out on a map")
    rejected = Verb(requests.Page, replies.Rejections, "List the agent's skipped events")

    wander = Verb(
        simulation.Wander,
        simulation.Wandered,
        "Drift to related but remote memories",
        "write",
        "wander",
    )
    dream = Verb(
        simulation.Dream, simulation.Dreamt, "Strengthen memories, or blend them", "write", "dream"
    )
    dreams = Verb(simulation.Dreams, simulation.DreamJournal, "Read the dream journal")
    express = Verb(
        simulation.Express, simulation.Pack, "Write memories out for a prompt", service="express"
    )
    identity = Verb(simulation.Identity, simulation.Self, "Say or read who the agent is", "write")
    imagine = Verb(
        simulation.Imagine, simulation.Scenario, "Recombine two episodes", "write", "imagination"
    )
    categorize = Verb(simulation.Categorize, simulation.Category, "Say what an entity is, and why")
    trust = Verb(simulation.Trust, simulation.Noted, "Set how far a source is believed", "write")
    rules = Verb(worlds.Rules, worlds.RuleList, "List rules and candidates", service="worlds")
    observations = Verb(
        worlds.Observations, worlds.ObservationList, "List the observation pool", service="worlds"
    )
    decide = Verb(worlds.Decide, worlds.Decided, "Approve or dismiss a rule", "write", "worlds")

    # What services ask of each other.
    shortlist = Verb(simulation.Shortlist, simulation.Gathered, "Gather seeds", "internal")
    lookup = Verb(simulation.Lookup, simulation.LookedUp, "Read memories by id", "internal")
    episodes = Verb(simulation.Episodes, simulation.Recent, "Read recent episodes", "internal")
    pairing = Verb(simulation.Pairing, simulation.Counted, "Count an imagined pair", "internal")
    approved_rules = Verb(
        worlds.Rules, worlds.RuleList, "List approved rules without waiting", "internal", "worlds"
    )
    due = AdminVerb(simulation.Due, simulation.Idle, "List idle agents with news", "internal")
    sync_worlds = AdminVerb(
        requests.Request, worlds.Synced, "Have Worlds drop what is erased", "internal", "worlds"
    )

    agents = AdminVerb(requests.Page, replies.Agents, "List the agents")
    all_rejected = AdminVerb(requests.Page, replies.Rejections, "List every skipped event")
    substrate = AdminVerb(
        requests.Moment, replies.SubstrateStatus, "Measure the substrate", service="substrate"
    )
    substrate_timeline = AdminVerb(
        requests.Request, observing.Timeline, "Replay the substrate in frames", service="substrate"
    )
    substrate_rejected = AdminVerb(
        requests.Request, replies.Rejections, "List its last skipped events", service="substrate"
    )


VERBS: dict[str, Verb[..., Any]] = {
    name: verb for name, verb in vars(Verbs).items() if isinstance(verb, Verb)
}
# These can also be asked of a .hrm file.
FILE_VERBS = frozenset(
    {"recall", "get", "history", "list", "stats", "diff", "dreams", "constellation"}
)
