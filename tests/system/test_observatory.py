"""The page, in headless Chromium.

OBSERVATORY_FILE names another file to import, and SCREENSHOTS a folder to save each view in.
"""

import os
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from servers import cli, needs, services

MARKUP = "<img src=x onerror=\"document.title='ran'\"> quokka"


@pytest.fixture
async def page(http):
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=needs("chromium"))
        page = await browser.new_page(
            base_url=str(http.base_url),
            viewport={"width": 1360, "height": 800},
            color_scheme="dark",
        )
        page.set_default_timeout(20_000)
        expect.set_options(timeout=20_000)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda sent: sent.url.startswith(str(http.base_url)) or faults.append(sent)
        )
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        await browser.close()
    assert faults == []


async def shoot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        await page.wait_for_timeout(700)
        await page.screenshot(path=Path(folder) / f"{name}.png")


async def test_time_travel_search_and_erasing(url, memory, page, tmp_path):
    await page.goto("/")
    await expect(page.get_by_text("No memories yet")).to_be_visible()
    await shoot(page, "empty")
    await cli(url, "import", "--sample", "--agent", "ada")
    await memory.remember(MARKUP, memory_id="markup")
    await expect(page.locator("#count")).to_have_text(f"{(await memory.stats()).count} memories")

    await page.keyboard.press("/")
    await page.keyboard.type("Where does Ada live?")
    await expect(page.locator("#side .card").first).to_contain_text("Lisbon")
    await page.locator("#date").fill("2026-03-01T14:00")
    await expect(page.locator("#source")).to_have_text("ada @ 2026-03-01T14:00Z")
    await expect(page.locator("#side .card").first).to_contain_text("Porto")
    await page.wait_for_url("**/*at=2026*")
    await page.reload()
    await expect(page.locator("#side .card").first).to_contain_text("Porto")
    await memory.revise("home", importance=0.7)
    await page.locator("#side .card").first.click()
    await page.get_by_role("button", name="Now", exact=True).click()
    await expect(page.locator("#side")).to_contain_text("(revise)")
    await page.get_by_label("Switch between").click()
    await shoot(page, "versions")

    await page.locator("#search").fill("quokka")
    await page.locator("#side .card", has_text=MARKUP).click()
    await page.get_by_role("button", name="Erase").click()
    await expect(page.locator("#side")).not_to_contain_text("quokka")
    assert await page.title() == "Reverie" and (await memory.history("markup")).versions == []

    await page.get_by_label("Play").click()
    await expect(page.locator("#source")).to_contain_text("ada @ 2026")
    await page.get_by_label("Pause").click()

    file = tmp_path / "then.hrm"
    await cli(url, "events", "replay", "--agent", "ada", "--to", "2026-02-01T09:00Z", "--out", file)
    await page.locator("#file").set_input_files(file)
    await expect(page.locator("#source")).to_have_text("ada @ 2026-02-01T09:00Z")


async def test_every_view(url, bus, memory, page):
    async with services(url, "wander", "dream", "worlds", "substrate"):
        await cli(url, "import", os.environ.get("OBSERVATORY_FILE", "--sample"), "--agent", "ada")
        await cli(url, "substrate", "backfill", "--agent", "ada")
        newest = (await memory.list(1)).memories[0]
        habits = [
            {"content": "Ada swims on Fridays.", "conversation": n, "ts": newest.ts} for n in "abc"
        ]
        await memory.remember_many(habits)
        await memory.revise(newest.memory_id, "A corrected memory", ts=newest.ts)
        await bus.store([("KANNAKA.events.ada.memory.remember", b'{"content": 7}')])
        for seed in range(3):
            await memory.wander(seed=seed, persist=True)
            dream = await memory.dream(seed=seed)
        await memory.stats(after_seq=dream.seq)
        await page.goto("/")
        await expect(page.locator("#count")).to_contain_text("memories")
        await shoot(page, "constellation")
        await page.locator("#sky").press("n")
        await expect(page.get_by_role("button", name="Forget")).to_be_visible()
        await page.keyboard.press("Escape")
        for key, name, text in [
            ("2", "changes", "A corrected memory"),
            ("3", "dreams", "In an imagined scene"),
            ("5", "substrate", "wavefronts"),
            ("6", "rejected", "Expected `str`"),
            ("4", "rules", "Ada swims on Fridays."),
        ]:
            await page.keyboard.press(key)
            await expect(page.locator("#panel")).to_contain_text(text)
            await shoot(page, name)
        await page.locator(".card", has_text="swims").get_by_role("button", name="Approve").click()
        await expect(page.locator("#panel h3").last).to_have_text("approved")
        assert len((await memory.rules(status="approved")).rules) == 1
        await page.keyboard.press("1")
        await page.locator("#search").fill(os.environ.get("OBSERVATORY_QUERY", "music"))
        await expect(page.locator("#side .card")).to_have_count(10)
        await shoot(page, "search")
