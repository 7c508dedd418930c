"""What version 1 stored must open, whole, in every later release. These files never change."""

import json

import pytest

import reverie
from paths import FIXTURES
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.hrm.tables import Hrm
from reverie_engine.storage import hrm_file, snapshots
from servers import cli, services

V1 = FIXTURES / "v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())


async def digests(memory):
    return {cut: (await memory.stats(as_of=cut)).digest for cut in EXPECTED["digests"]}


async def test_the_backup_with_its_log_and_snapshots(url, bus):
    await cli(url, "restore", V1 / "server.backup")
    async with (
        services(url, "recall", "substrate", "worlds"),
        reverie.connect(url, agent="ada") as ada,
    ):
        assert await digests(ada) == EXPECTED["digests"]
        assert [rule.rule_id for rule in (await ada.rules(status="approved")).rules] == [
            EXPECTED["rule"]
        ]
        assert (await ada.dreams()).dreams[0].scenes[0].content == EXPECTED["scene"]
        assert (await ada.substrate()).phi == pytest.approx(EXPECTED["phi"])
        assert (await ada.stats()).rejected == 1
    (stored,) = (await snapshots.listed(bus))["ada"]
    await snapshots.load(bus, stored.manifest, snapshot := hrm_file.HrmDecoder())
    assert "Lisbon" in snapshot.hrm.rows.content(snapshot.hrm.rows.last_of("home"))


@pytest.mark.parametrize("name", ["ada.jsonl", "ada.hrm"])
async def test_the_export_and_the_hrm_file(url, memory, name):
    await cli(url, "import", V1 / name, "--agent", "ada")
    assert await digests(memory) == EXPECTED["digests"]


async def test_the_hrm_file_is_searchable(url):
    found = await cli(url, "recall", "Where does Ada live?", "-k", "1", "--file", V1 / "ada.hrm")
    assert "Lisbon" in found.stdout


def test_the_columns_keep_the_names_and_types_of_version_1():
    stored = (V1 / "ada.hrm").read_bytes()
    size = int.from_bytes(stored[12:16], "little")
    listed = {
        name: type_code for name, type_code, _ in json.loads(stored[16 : 16 + size])["columns"]
    }
    hrm = Hrm("ada", DEFAULT_SPACE)
    hrm.renamed = vars(hrm).pop("announced")
    assert {(name, column.values.typecode) for name, column in hrm.columns()} >= listed.items()
