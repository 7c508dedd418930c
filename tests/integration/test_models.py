"""Changing the embedding model."""

import shutil
import threading

import pytest

import reverie
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings, locate
from servers import eventually, services
from steps import take_snapshot


async def test_a_new_model_embeds_in_the_background(url, bus, endpoint, monkeypatch):
    gate = threading.Event()

    def hold_up(texts):
        if "Ada plays the violin" in texts:
            gate.wait(30)

    endpoint.refusal = hold_up
    async with reverie.connect(url, agent="ada") as memory:
        async with services(url, "recall"):
            notes = [{"content": "Ada plays the violin"}, {"content": "The tax is due"}]
            before = await memory.stats(after_seq=(await memory.remember_many(notes)).seq)
            await take_snapshot(bus)
        endpoint.configure(monkeypatch)
        async with services(url, "recall"):
            meanwhile = await memory.recall("violin")
            assert (meanwhile.pending, len(meanwhile), meanwhile[0].similarity) == (2, 1, None)
            assert "not embedded yet" in meanwhile.degraded[0]
            gate.set()

            async def embedded():
                return not (await memory.stats()).pending

            await eventually(embedded)
            assert "violin" in (await memory.recall("string instrument"))[0].content
            assert (await memory.stats()).digest == before.digest


def test_a_model_loads_from_a_folder(tmp_path):
    files = locate(DEFAULT_SPACE.model)
    with pytest.raises(reverie.Unavailable, match="tokenizer"):
        load_model(ModelSettings(str(tmp_path)))
    shutil.copy(files.weights, tmp_path / "model.onnx")
    shutil.copy(files.tokenizer, tmp_path)
    model = load_model(ModelSettings(str(tmp_path)))
    assert model.space != DEFAULT_SPACE == load_model(ModelSettings()).space
    assert (model.embed(["Hello"]) == load_model(ModelSettings()).embed(["Hello"])).all()
