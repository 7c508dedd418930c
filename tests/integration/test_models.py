"""Changing the embedding model."""

import os
import shutil
import sys
import threading

import numpy as np
import pytest

import reverie
import tiny_models
from hub import Hub
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings, locate
from servers import eventually, run_cleanly, services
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


def pooling(**config):
    return {"1_Pooling/config.json": config}


@pytest.mark.parametrize(
    ("files", "pooled"),
    [
        ({}, lambda rows: rows.mean(axis=0)),
        (pooling(pooling_mode="cls"), lambda rows: rows[0]),
        (
            pooling(pooling_mode_cls_token=True, pooling_mode_mean_tokens=False),
            lambda rows: rows[0],
        ),
        (pooling(pooling_mode_lasttoken=True), lambda rows: rows[-1]),
        (pooling(pooling_mode=["max"]), lambda rows: rows.max(axis=0)),
    ],
)
def test_tokens_are_pooled_as_the_model_says(tmp_path, files, pooled):
    folder = tiny_models.embedding_model(tmp_path / "m", inputs=["position_ids"], files=files)
    expected = pooled(tiny_models.TABLE[tiny_models.ids_of("green tea")])
    assert np.allclose(load_model(ModelSettings(folder)).embed(["green tea"])[0], expected)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"files": pooling(pooling_mode="weightedmean")}, "weightedmean"),
        (
            {"files": pooling(pooling_mode_cls_token=True, pooling_mode_max_tokens=True)},
            "max_tokens",
        ),
        ({"files": {"modules.json": [{"type": "sentence_transformers.models.Dense"}]}}, "Dense"),
        ({"inputs": ["task_id"]}, "task_id"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(tmp_path, options, named):
    with pytest.raises(reverie.Unavailable, match=named):
        load_model(ModelSettings(tiny_models.embedding_model(tmp_path / "m", **options)))


def test_prefixes_go_before_texts_and_make_another_space(tmp_path, monkeypatch):
    monkeypatch.setenv("REVERIE_MODEL", tiny_models.embedding_model(tmp_path / "m"))
    plain = load_model(ModelSettings.from_environment())
    monkeypatch.setenv("REVERIE_MODEL_QUERY_PREFIX", "query: ")
    monkeypatch.setenv("REVERIE_MODEL_TEXT_PREFIX", "passage:")
    model = load_model(ModelSettings.from_environment())
    found = [model.embed_query("tea").pooled, model.embed(["tea"])[0]]
    assert np.allclose(found, plain.embed(["query: tea", "passage: tea"]))
    assert model.space != plain.space


async def test_recall_works_behind_a_query_prefix(url, monkeypatch):
    monkeypatch.setenv("REVERIE_MODEL_QUERY_PREFIX", "search query:")
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        notes = [{"content": "Rex is our spaniel"}, {"content": "The boiler is serviced in May"}]
        found = await memory.recall("dog", after_seq=(await memory.remember_many(notes)).seq)
    assert found[0].content == "Rex is our spaniel" and not found.degraded


def test_weights_in_a_second_file_are_downloaded_too(tmp_path):
    tiny_models.embedding_model(tmp_path / "m", external=True)
    files = {f"onnx/{path.name}": path.read_bytes() for path in (tmp_path / "m").glob("model.*")}
    files["tokenizer.json"] = (tmp_path / "m" / "tokenizer.json").read_bytes()
    code = "from reverie_engine.embedding.models import *; print(OnnxModel('a/b').space.dimensions)"
    with Hub(files, "1" * 40) as hub:
        variables = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "cache")}
        assert run_cleanly(sys.executable, "-c", code, cwd=tmp_path, env=variables) == "4\n"


async def test_a_reranker_reorders_but_puts_no_stale_value_on_top(
    url, memory, tmp_path, monkeypatch
):
    notes = ["Ada drinks green tea", "In Porto Ada drank some oolong tea", "Ada lives in Porto"]
    await memory.remember_many([{"content": note, "ts": "2026-01-01"} for note in notes])
    await memory.stats(after_seq=(await memory.remember("Ada now lives in Lisbon")).seq)
    with pytest.raises(reverie.InvalidInput, match="REVERIE_RERANKER"):
        await memory.recall("tea", rerank=True)

    monkeypatch.setenv("REVERIE_RERANKER", tiny_models.cross_encoder(tmp_path / "r", "porto"))
    assert (await memory.recall("Which tea does Ada drink?"))[0].content == notes[0]
    top = (await memory.recall("Which tea does Ada drink?", rerank=True, explain=True))[0]
    assert top.content == notes[1] and sum(top.explain.values()) == pytest.approx(top.score)
    assert "Lisbon" in (await memory.recall("Where does Ada live?", rerank=True))[0].content
    async with services(url, "express"):
        assert (await memory.express("Which tea does Ada drink?", rerank=True)).memories[
            0
        ].content == notes[1]

    monkeypatch.setenv("REVERIE_RERANKER", tiny_models.embedding_model(tmp_path / "m"))
    found = await memory.recall("Which tea does Ada drink?", rerank=True)
    assert found[0].content == notes[0] and "not reranked" in found.degraded[0]
