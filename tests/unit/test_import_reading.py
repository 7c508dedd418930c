import io
import json
import tracemalloc
from array import array
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie import InvalidInput
from reverie_engine.importing.formats import Source
from reverie_engine.importing.reader import EventReader, ReadyEvent
from reverie_engine.importing.rows import MAX_ITEM_BYTES, MAX_ROW_CHARACTERS, BadRow

ROWS = [
    {"memory_id": "7", "content": "Café, black", "ts": "2026-01-15T09:30:00Z", "importance": 0.8}
    | {"tags": ["a", "b"], "simulated": True, "metadata": {"cups": 2.5}},
    {"content": 'She said\n"hello"'},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = (
    "memory_id,content,ts,importance,tags,simulated,metadata.cups\n"
    '7,"Café, black",2026-01-15T09:30Z,0.8,"a,b",true,2.5\n'
    ',"She said\n""hello""",,,,,\n'
)
SPREADSHEET = (
    "\ufeffsep=;\r\nMy memories;;;\r\n;;;\r\n"
    " Memory ID ;CONTENT;Ts;Importance;Tags;Simulated;Metadata.cups;\r\n"
    '7; Café, black ;15.01.2026 09:30;0,8;"a; b";YES;2,5;\r\n'
    ';;;;;;;\r\n\r\n;"She said\r\n""hello"""\r\n'
)
RESPELLED = (
    '{"memoryId": 7, "Content": "Cafe\\u0301, black", "ts": 1768469400, "importance": "80%", '
    '"tags": "a,b", "simulated": 1, "metadata": "{\\"cups\\": 2.5}", "source": null},\n\n'
    '{"content": "She said\\n\\"hello\\"", "tags": [], "kind": "Remember", "ts": ""}'
)


def reader_of(data, encoding=None, **options):
    data = data.encode() if isinstance(data, str) else data
    source = Source(io.BufferedReader(io.BytesIO(data)), encoding=encoding)
    return EventReader(source, **options)


def read(data, **options):
    """The events, and the reason for each bad line."""
    rows = list(reader_of(data, **options))
    return (
        [json.loads(row.data) for row in rows if isinstance(row, ReadyEvent)],
        {row.line: row.reason for row in rows if isinstance(row, BadRow)},
    )


def cell(field, text, **options):
    """What a table's cell becomes, or why it is refused."""
    quoted = text.replace('"', '""')
    events, errors = read(f'content,{field}\nx,"{quoted}"\n', **options)
    return errors[2] if errors else events[0][field.partition(".")[0]]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace("\n", "\r"),
        CSV.replace(",", "\t").replace("é\t", "é,").replace("a\tb", "a,b"),
        CSV.replace(",", "|").replace("é|", "é,"),
        SPREADSHEET,
        json.dumps(ROWS),
        "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_every_form_of_the_same_data_gives_the_same_events(text):
    events, errors = read(text)
    assert (events, errors) == read(LINES)
    assert events == [
        row | {"kind": "remember", "event_id": event["event_id"]}
        for row, event in zip(ROWS, events, strict=True)
    ]


def test_spelling_does_not_change_an_id():
    assert [e["event_id"] for e in read(RESPELLED)[0]] == [e["event_id"] for e in read(LINES)[0]]


def test_ids_count_identical_rows_and_never_change_between_releases():
    ids = [event["event_id"] for event in read("content\nHi\nBye\nHi\n")[0]]
    assert len(set(ids)) == 3 and ids[0] == "a102bd56-73a0-54c5-883a-5a4a0b6e2825"
    assert [event["event_id"] for event in read("content\nHi\nHi\n")[0]] == [ids[0], ids[2]]


def test_the_id_of_a_row_with_a_vector_never_changes():
    (event,), _ = read('{"content": "Hi", "embedding": [0.25, -0.5], "embedding_model": "m"}')
    assert event["event_id"] == "7f2c2869-c44e-51fe-aa55-e4229dffe4ec"


def test_exported_events_pass_through_unchanged():
    common = {"memory_id": " m ", "ts": "2026-01-15T09:30:00.000001Z"}
    exported = [
        {"kind": "remember", "event_id": "1", "content": " x\r\n", "tags": ["a,b"], **common}
        | {"metadata": {"z": 1.0, "a": None}, "embedding": "EIEQgRCBEIE="},
        {"kind": "revise", "event_id": "2", "tags": [], "metadata": {}, "dreamed": False, **common},
        {"kind": "forget", "event_id": "3", **common},
    ]
    events, errors = read("\n".join(map(json.dumps, exported)))
    assert (events, errors) == (exported, {})
    assert repr(events[0]["metadata"]) == "{'z': 1.0, 'a': None}"


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("2026-02-01T10:00:00+05:30", None, "2026-02-01T04:30:00Z"),
        ("2026/02/01 10:00", "dmy", "2026-02-01T10:00:00Z"),
        ("20260201", None, "2026-02-01T00:00:00Z"),
        ("20260201100000", None, "2026-02-01T10:00:00Z"),
        ("1769940000000", None, "2026-02-01T10:00:00Z"),
        ("13/02/2026", None, "2026-02-13T00:00:00Z"),
        ("2/13/2026 3:05 PM", None, "2026-02-13T15:05:00Z"),
        ("01/02/2026", "dmy", "2026-02-01T00:00:00Z"),
        ("1/2/26", "mdy", "2026-01-02T00:00:00Z"),
        ("1-Feb-70", None, "1970-02-01T00:00:00Z"),
        ("February 1st, 2026 at 9am", None, "2026-02-01T09:00:00Z"),
        ("Sun, 01 Feb 2026 10:00:00 GMT", None, "2026-02-01T10:00:00Z"),
        ("Sun Feb 01 2026 10:00:00 GMT+0100 (Central European Time)", None, "2026-02-01T09:00:00Z"),
        ("01/02/2026", None, "ts: '01/02/2026' is ambiguous. Add --date-order dmy or"),
        ("13/02/26", None, "is ambiguous"),
        ("02/13/2026", "dmy", "does not fit --date-order dmy"),
        ("31/02/2026", None, "is not a time"),
        ("2026-13-01", None, "is not a time"),
        ("2026/13/01", None, "is not a time"),
        ("01 02 2026", None, "is not a time"),
        ("46085", None, "is not a time"),
        ("10:30", None, "is not a time"),
        ("March 2026", None, "lacks its year, month or day"),
        ("5 March", None, "lacks its year, month or day"),
        ("1 Feb 2026 10:00 EST", None, "names the zone EST"),
    ],
)
def test_a_date_is_read_exactly_or_refused(text, order, expected):
    assert expected in cell("ts", text, date_order=order)


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("importance", "1,000", "importance: the comma in '1,000' is ambiguous. Use a point"),
        ("importance", "0,125", 0.125),
        ("importance", "high", "importance: 'high' is not a number"),
        ("dreamed", "maybe", "dreamed: 'maybe' is neither true nor false"),
        ("tags", '["a,b", 7]', ["a,b", "7"]),
        ("memory_id", "007", "007"),
        ("embedding", "[0.5, -1]", b64encode(array("b", [64, -127])).decode()),
        (
            "embedding",
            "None",
            "embedding: not valid JSON: JSON is malformed: invalid character (byte 0)",
        ),
        ("metadata.Zip", "01234", {"Zip": "01234"}),
        ("metadata.version", "1.10", {"version": "1.10"}),
        ("metadata.seat.aisle", "TRUE", {"seat": {"aisle": True}}),
    ],
)
def test_a_cell_takes_its_fields_type(field, text, expected):
    assert cell(field, text) == expected


def test_numbers_as_ids_become_text():
    row = {"memory_id": 7.0, "source": 1, "conversation": 2, "event_id": 3, "tags": [4]}
    (event,), _ = read(json.dumps(row | {"content": "x"}))
    assert [event[name] for name in row] == ["7", "1", "2", "3", ["4"]]


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        (
            'oops\n{"content": "a"}\n\n[1]\n{"content": " "}\n{"kind": "sing"}\n{"content": "b"}',
            {1: "not valid JSON", 4: "JSON object", 5: "content is empty", 6: "unknown kind"},
        ),
        ('{"content": "cut\n{"content": "a"}\n{"content": "b"}', {1: "not valid JSON"}),
        (
            '[\n{"content": "a"},\n{"content": "]",\n"arousal": NaN},\n7,\n{"content": "b"}\n',
            {3: "ends on line 4", 5: "JSON object", 7: "no closing ]"},
        ),
        ('[{"content": "a"}, {"content": "b"},\n{"content": "c', {2: "never closed"}),
        (
            'content,source,tags\na,,\nx, y,z,\nTotal\n"x"y,,\nb,,\n"open,,\nswallowed,,\n',
            {3: "4 cells", 4: "1 cell", 5: "quote", 7: "ends on line 8"},
        ),
        ("content,source,\na,,\nx, y,z\nb,,\n", {3: "the header names 2"}),
        (b"content\na\ncaf\xe9\nb\n", {3: "--encoding"}),
        (b'{"content": "a"}\n{"content": "caf\xe9"}\n{"content": "b"}', {2: "--encoding"}),
    ],
)
def test_a_bad_row_is_named_by_line_and_spoils_no_other(text, causes):
    events, errors = read(text)
    assert [event["content"] for event in events] == ["a", "b"]
    assert errors.keys() == causes.keys()
    assert all(cause in errors[line] for line, cause in causes.items()), errors


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("text,who\nHello,ada\n", "`content` column"),
        ("content,Content\na,b\n", "names content twice"),
        (CSV.encode("utf-16"), "--encoding utf-16"),
        (b"\x89HRM\r\n\x1a\n", "cannot read this .hrm file"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_message(data, cause):
    events, errors = read(data)
    assert (events, list(errors)) == ([], [1]) and cause in errors[1]


def test_another_encoding_is_read_when_it_is_named():
    for encoding in ("cp1252", "utf-16"):
        assert read(CSV.encode(encoding), encoding=encoding) == read(CSV)
    with pytest.raises(InvalidInput, match="not a text encoding"):
        read(CSV, encoding="klingon")


def test_unknown_fields_are_ignored_and_named():
    reader = reader_of(",content,Mood\n0,a,glad\n1,b,sad\n")
    assert [json.loads(row.data)["content"] for row in reader] == ["a", "b"]
    assert reader.ignored == ["column 1", "Mood"]


@pytest.mark.parametrize(
    ("before", "filler", "after", "limit"),
    [
        ('{"content": "', "x", '"}\n{"content": "b"}', MAX_ITEM_BYTES),
        ('content\n"', "x" * 99 + "\n", '"\nb\n', 8 * MAX_ROW_CHARACTERS),
        ('[{"content": "', "x", '"}]', MAX_ITEM_BYTES),
    ],
    ids=["lines", "table", "array"],
)
def test_an_oversized_row_is_refused_without_being_held(before, filler, after, limit):
    reader = reader_of(before + filler * (3 * limit // len(filler)) + after)
    tracemalloc.start()
    bad, *rest = reader
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "longer than" in bad.reason and peak < 2 * limit
    assert [json.loads(row.data)["content"] for row in rest] == ["b"] * ("b" in after)


def test_deep_nesting_and_large_fields_are_refused():
    deep = '{"content": "x", "metadata": ' + '{"a":' * 50_000 + "1" + "}" * 50_001
    _, errors = read(deep + "\n" + json.dumps({"content": "x" * 300_000}))
    assert "nested too deeply" in errors[1] and "the limit is 256 KiB" in errors[2]


def test_an_array_larger_than_the_window_keeps_its_rows_and_lines():
    rows = [{"content": f"{n} " + '"]}\\' * 4000} for n in range(300)]
    for indent, last_line in ((None, 1), (1, 899)):
        ready = list(reader_of(json.dumps(rows, indent=indent)))
        assert [json.loads(row.data)["content"] for row in ready] == [r["content"] for r in rows]
        assert ready[-1].line == last_line


@given(
    st.sampled_from([CSV, SPREADSHEET, LINES, RESPELLED, json.dumps(ROWS, indent=1)]),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), st.binary(max_size=4)), max_size=4),
)
def test_a_damaged_file_gives_only_events_and_reasons(text, edits):
    data = bytearray(text.encode())
    for start, length, replacement in edits:
        data[start : start + length] = replacement
    events, errors = read(bytes(data))
    assert all(event["event_id"] for event in events) and all(errors.values())


def test_a_row_of_totals_is_no_memory():
    events, errors = read("content,ts,importance\nTotal,2026-01-15,0.4\nTotal,,0.4\n")
    assert len(events) == 1 and "row of totals" in errors[3]


def test_other_dates_settle_the_order_of_day_and_month():
    def months(*days):
        events, errors = read("content,ts\n" + "".join(f"x,{day}\n" for day in days))
        return [event["ts"][5:7] for event in events], len(errors)

    assert months("03.02.2026", "04.05.2026", "15.01.2026") == (["02", "05", "01"], 0)
    assert months("1/15/2026", "3/2/2026") == (["01", "03"], 0)
    assert months("15/1/2026", "3/2/2026", "1/15/2026") == (["01", "01"], 1)
