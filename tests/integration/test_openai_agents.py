from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool

from chat_models import output_saying
from reverie.openai_agents import ReverieSession


@function_tool
def weather() -> str:
    return "Hailstorm " + " " * 100_000 + "é" * 200_000


async def test_a_session_is_as_the_sdks_own_and_its_turns_are_memories(memory, openai_model):
    call = [{"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"}]
    agent, ours = Agent("Helper", tools=[weather]), ReverieSession("s", memory)
    seen = []
    for session in (SQLiteSession("s"), ours):
        openai_model.outputs = [call, output_saying("Keep them in."), output_saying("Yes.")]
        for said in ("Should my bees fly today?", "Really?"):
            await Runner.run(
                agent, said, session=session, run_config=RunConfig(tracing_disabled=True)
            )
        sent, last, popped = (
            openai_model.requests[-1][1],
            await session.get_items(2),
            await session.pop_item(),
        )
        seen.append((sent, last, popped, await session.get_items(), await session.get_items(0)))
    assert seen[0] == seen[1] and len(seen[1][3]) == 5

    turns = (await memory.list(order="created")).memories
    assert [turn.content for turn in turns] == [
        "Should my bees fly today?",
        "Keep them in.",
        "Really?",
    ]
    assert await ReverieSession("other", memory).get_items() == []
    await memory.erase(memory_id=turns[0].memory_id)
    assert "bees" not in str(await ours.get_items())
    await ours.clear_session()
    assert (await ours.get_items(), await ours.pop_item(), (await memory.stats()).count) == (
        [],
        None,
        0,
    )
