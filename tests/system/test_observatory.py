"""The page, in headless Chromium."""

import asyncio
import os
import re
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from playwright.async_api import async_playwright, expect

from servers import cli, needs, services

MARKUP = "<img src=x onerror=\"document.title='ran'\"> quokka"
VIEWS = ["sky", "table", "diff", "rules", "dreams", "pack", "substrate", "rejected", "settings"]


def gateway_url():
    return f"http://127.0.0.1:{os.environ['REVERIE_HTTP_PORT']}"


@pytest.fixture
async def page():
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=needs("chromium"))
        page = await browser.new_page(
            base_url=gateway_url(), viewport={"width": 1360, "height": 800}
        )
        page.set_default_timeout(20_000)
        expect.set_options(timeout=20_000)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent))
        yield page
        await browser.close()
    assert faults == []


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def moved(memory):
    await memory.remember("Ada lives in Porto", memory_id="home", ts="2026-01-05")
    await memory.revise("home", "Ada lives in Lisbon", ts="2026-05-10")


async def test_time_travel_search_and_files(url, memory, http, page, tmp_path):
    await page.goto("/?at=yesterday")
    await expect(page.get_by_text("No memories yet")).to_be_visible()
    await expect(page.locator("#notice")).to_contain_text("at=yesterday")
    await cli(url, "import", "--sample", "--agent", "ada")
    await memory.remember(MARKUP, memory_id="markup")
    await expect(page.locator("#count")).to_have_text(f"{(await memory.stats()).count} memories")

    first, side = page.locator("#side .card").first, page.locator("#side")
    await page.keyboard.press("/")
    await page.keyboard.type("Where does Ada live?")
    await expect(first).to_contain_text(re.compile("Lisbon.*By "))
    await page.wait_for_url("**/*q=Where*live*")
    await button(page, "More results").click()
    await expect(page.locator("#side .card").nth(20)).to_be_visible()
    await page.locator("#date").fill("2026-03-01T14:00")
    await expect(page.locator("#source")).to_have_text("ada @ 2026-03-01T14:00Z")
    await page.wait_for_url("**/*at=2026*")
    await page.reload()
    await expect(first).to_contain_text("Porto")
    await page.go_back()
    await expect(first).to_contain_text("Lisbon")

    await page.locator("#search").fill("zymurgy thermodynamics")
    await expect(side).to_contain_text("Nothing is close")
    await page.locator("#search").fill("markup")
    await expect(side).to_contain_text(f"With this id{MARKUP}")
    await first.click()
    await button(page, "Erase").click()
    await button(page.get_by_role("dialog"), "Erase").click()
    await expect(side).not_to_contain_text("quokka")
    assert await page.title() == "Reverie" and (await memory.history("markup")).versions == []

    await page.get_by_label("Play").click()
    await expect(page.locator("#source")).to_contain_text("ada @ 2026")
    await button(page, "Memories").click(delay=300)  # several frames pass during the click
    await page.locator("tbody tr").last.click(force=True)
    await expect(side).to_contain_text("read-only")
    await button(page, "Now").click()

    file = tmp_path / "then.hrm"
    await cli(url, "events", "replay", "--agent", "ada", "--to", "2026-02-01T09:00Z", "--out", file)
    await button(page, "Constellation").click()
    for _ in range(2):
        await page.locator("#file").set_input_files(file)
        await expect(page.locator("#source")).to_have_text("ada @ 2026-02-01T09:00Z")
        await button(page, "Close the file").click()
        await expect(page.locator("#source")).to_have_text("ada")


async def test_the_table_and_editing(memory, http, page):
    turns = [
        {"content": f"Turn {n}", "conversation": "c", "source": "ab"[n % 2]} for n in range(60)
    ]
    await memory.remember_many(turns)
    await page.goto("/?view=table")
    rows, dialog, side = page.locator("tbody tr"), page.get_by_role("dialog"), page.locator("#side")
    await button(page, "Next").click()
    await expect(rows).to_have_count(10)
    await rows.get_by_text("Turn 5").click()
    await expect(side).to_contain_text(re.compile("Turn 4.*Turn 5.*Turn 6"))

    await button(page, "Add").click()
    await dialog.get_by_label("Text").fill("שלום, Bo rows")
    await dialog.get_by_label("Source").fill("bo")
    await dialog.get_by_label("Metadata").fill('{"id": "fake", "floor": 2}')
    await memory.remember("A write takes neither the focus nor what was typed")
    await expect(page.locator("#panel")).to_contain_text("61 memories")
    await expect(dialog.get_by_label("Metadata")).to_be_focused()
    await button(dialog, "Save").click()
    await expect(side.locator(".text").first).to_have_css("direction", "rtl")
    (added,) = (await memory.list(source="bo")).memories
    await expect(side).to_contain_text(re.compile(f"id{added.memory_id}.*Metadata.*idfake"))

    await button(side, "Edit").click()
    await dialog.get_by_label("Text").fill("שלום, Bo sculls")
    await dialog.get_by_label("Source").fill("")
    await button(dialog, "Save").click()
    await expect(side.locator("ins")).to_have_text(["sculls", "null"])
    await page.locator("#panel").get_by_label("Metadata").fill("floor=2")
    await button(page, "Filter").click()
    await expect(rows).to_have_count(1)


async def test_the_past_is_read_only_and_can_be_rolled_back_to(url, memory, http, page):
    await moved(memory)
    dialog, side = page.get_by_role("dialog"), page.locator("#side")
    await page.goto("/?memory=home&at=2026-03-01")
    await expect(side).to_contain_text("Porto")
    await expect(side.get_by_role("button", name=re.compile("Forget|Erase|Edit"))).to_have_count(0)
    await expect(button(page, "Add")).to_be_disabled()

    await button(page, "Now").click()
    before = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    await button(side, "Forget").click()
    await expect(dialog).to_contain_text("Ada lives in Lisbon")
    await button(dialog, "Forget").click()
    await expect(side).to_contain_text("Forgotten on")
    await button(side, "Unforget").click()
    await expect(button(side, "Edit")).to_be_visible()

    await memory.revise("home", "Ada lives on Mars")
    await page.goto(f"/?at={before}")
    await button(page, "Roll back to this moment").click()
    await expect(dialog).to_contain_text(re.compile("reverts 1 .*Mars.*Lisbon"))
    await button(dialog, "Roll back").click()
    await expect(page.locator("#notice")).to_contain_text("Rolled back")
    assert (await memory.get("home")).memory.content == "Ada lives in Lisbon"


async def test_an_outage(url, memory, page):
    await moved(memory)
    panel = page.locator("#panel")
    async with services(url, "gateway"):
        await page.goto("/?view=table")
        await expect(panel).to_contain_text("Lisbon")
    await expect(page.locator("#standing")).to_have_text("Offline")
    await expect(panel).to_contain_text(re.compile("Stale.*Lisbon"))
    await page.locator("#date").fill("2026-03-01T14:00")
    await expect(panel).not_to_contain_text("Lisbon")
    async with services(url, "gateway"):
        await expect(panel).to_contain_text("Porto")
        await expect(page.locator("#standing")).not_to_contain_text("Offline")
        await page.route("**/rules", lambda _: None)  # a service that never answers
        await button(page, "Review").click()
        await expect(panel).to_contain_text("Sleep makes them")
        await button(page, "Memories").click()
        await expect(panel).to_contain_text("Porto", timeout=5000)


async def test_expiry_and_changes(memory, http, page):
    await moved(memory)
    await memory.remember("The door code is 4711", ts="2026-01-06", expires_at="6s")
    await page.goto("/?view=diff&q=door+code")
    await expect(page.locator("#side")).to_contain_text("4711")
    await expect(page.locator("#side")).not_to_contain_text("4711")
    await page.get_by_label("From").click(position={"x": 15, "y": 15})
    await page.keyboard.type("04012026", delay=50)
    await expect(page.get_by_label("From")).to_be_focused()
    await expect(page.locator("#panel")).to_contain_text("1 revised, 1 expired.")


@asynccontextmanager
async def proxy_that_rewrites_host():
    port = os.environ["REVERIE_HTTP_PORT"]

    async def copy(reader, writer):
        while data := await reader.read(65_536):
            writer.write(re.sub(rb"\r\nHost: [^\r]*", f"\r\nHost: upstream:{port}".encode(), data))
        writer.close()

    async def forward(reader, writer):
        answers, upstream = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, upstream), copy(answers, writer), return_exceptions=True)

    server = await asyncio.start_server(forward, "127.0.0.1", 0)
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()


async def test_signing_in_and_out_behind_a_proxy(url, memory, page, monkeypatch):
    monkeypatch.setenv("REVERIE_HTTP_TOKEN", "right")
    await memory.agent(user="bo@example.com").remember("Bo rows")
    async with services(url, "gateway"), proxy_that_rewrites_host() as address:
        await page.goto(f"{address}/?view=table")
        await expect(page.locator("body")).to_contain_text("REVERIE_HTTP_TOKEN")
        for token, answer in (("wrong", "is wrong"), ("“right”", "curly"), ("right", "Bo rows")):
            await page.get_by_label("Token").fill(token)
            await button(page, "Sign in").click()
            await expect(page.locator("body")).to_contain_text(answer)
        await expect(page.locator("#agent")).to_have_text("bo@example.com")
        await button(page, "Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()
        await expect(page.locator("body")).not_to_contain_text("Bo rows")


async def test_review(url, memory, http, page):
    await memory.remember_many(
        [
            {"content": "My rent is 850 pounds a month.", "ts": "2026-01-01"},
            {"content": "Never book anything before ten.", "ts": "2026-01-02"},
            {"content": "I'm allergic to peanuts.", "ts": "2026-07-01"},
            {"content": "My rent is now 1100 pounds a month.", "ts": "2026-07-02"},
        ]
    )
    panel = page.locator("#panel")
    async with services(url, "worlds", "dream"):
        await memory.dream(mode="nrem")
        await page.goto("/?view=rules&at=2026-02-01")
        await expect(panel).to_contain_text("before ten")
        await expect(panel).not_to_contain_text(re.compile("peanuts|Approve(?!d)|Dismiss"))
        await button(page, "Now").click()
        await expect(button(page, "Approve")).to_have_count(2)
        await button(page, "Approve").first.dblclick(delay=120)
        await button(page, "Accept").click()
        await expect(panel).to_contain_text("Sleep makes them")
        assert len((await memory.rules(status="approved")).rules) == 1
    assert sum(bool(one.superseded_by) for one in (await memory.list()).memories) == 1


async def test_every_view_in_a_narrow_window(url, bus, memory, http, page):
    await page.set_viewport_size({"width": 400, "height": 750})
    async with services(url, "dream", "worlds", "substrate", "express"):
        await cli(url, "import", "--sample", "--agent", "ada")
        await cli(url, "substrate", "backfill", "--agent", "ada")
        bad = ["ada.memory.remember", "no+agent.memory.remember", "substrate.absorb"]
        await bus.store([(f"KANNAKA.events.{subject}", b'{"content": 7}') for subject in bad])
        await memory.dream(seed=1)
        wavefronts = (await memory.substrate(at="2026-04-01T23:59:59.999Z")).wavefronts
        texts = ["memories", "Lisbon", "added", "Suggestions", "An imagined", "Memories:"]
        texts += ["96 anchors", re.compile(r'no\+agent.*{"content": 7}.*absorb'), "No other agent"]
        await page.goto("/")
        for key, text in enumerate(texts, 1):
            await page.keyboard.press(str(key))
            await expect(page.locator("#panel")).to_contain_text(text)
            overflow = "[document.body, panel].some((one) => one.scrollWidth > one.clientWidth)"
            assert not await page.evaluate(overflow), VIEWS[key - 1]
        assert (await page.locator("#slider").bounding_box())["width"] > 300

        await page.get_by_label("Agent ids").fill("bo, cy")
        await button(page, "Save sharing").click()
        await expect(page.locator("#panel")).to_contain_text("bo, cy may search")
        await page.goto("/?view=substrate&at=2026-04-01")
        await expect(page.locator("#panel")).to_contain_text(f"{wavefronts} wavefronts")


async def test_a_dialog_keeps_its_agent_and_what_was_typed(memory, http, page):
    await moved(memory)
    await memory.agent("bo").remember("Bo's", memory_id="home", metadata={"n": 2**53 + 1})
    dialog = page.get_by_role("dialog")
    await page.goto("/?agent=ada&view=table")
    await page.locator("#agent").select_option("bo")
    await page.locator("tbody tr", has_text="Bo's").click()
    await button(page, "Edit").click()
    await dialog.get_by_label("Metadata").fill('{"n": 9007199254740995}')
    await page.keyboard.press("Escape")
    for _ in range(2):
        await page.evaluate("history.back()")
        await page.wait_for_timeout(200)
    await button(dialog, "Save").click()
    await expect(dialog).to_contain_text("This is for bo")
    await page.evaluate("history.forward()")
    await expect(page.locator("#agent")).to_have_value("bo")
    await button(dialog, "Save").click()
    await expect(dialog).to_have_count(0)
    assert (await memory.agent("bo").get("home")).memory.metadata == {"n": 2**53 + 3}
    assert (await memory.get("home")).memory.metadata == {}

    await page.goto("/?agent=ada&view=settings")
    await page.get_by_label("Keep any memory").fill("6m")
    await button(page, "Save retention").click()
    await expect(dialog).to_contain_text(re.compile("6 minutes.*1 memory would go"))
