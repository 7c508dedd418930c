import inspect
import pydoc

import pytest

import reverie
from reverie.protocol.verbs import READ_VERBS, VERBS
from reverie_engine.reading.dispatch import READS


def test_every_read_verb_has_a_handler():
    assert READS.keys() == READ_VERBS.keys()


@pytest.mark.parametrize("client", [reverie.Client, reverie.BlockingClient])
def test_each_method_has_its_requests_fields_as_its_signature(client):
    for name, verb in VERBS.items():
        method = getattr(client, name)
        assert {*inspect.signature(method).parameters} == {"self", *verb.request.__struct_fields__}
        assert inspect.iscoroutinefunction(method) == (client is reverie.Client)


def test_help_explains_a_methods_arguments_and_reply():
    text = pydoc.render_doc(reverie.Client.recall, renderer=pydoc.plaintext)
    assert "k: int = 10" in text and "k: the most results" in text and "Recalled" in text
