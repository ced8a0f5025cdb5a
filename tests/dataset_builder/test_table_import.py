import csv
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.datasets import COUNTDOWN_ENV, get_column
from helpers.mock_server import make_embedding
from langcomm_data import defaults
from langcomm_data.dataset import load_dataset
from langcomm_data.importing import read_table
from langcomm_data.players import Row
from langcomm_envs import NULL, InputError, make_game

HEADER = "row,col,prey_row,prey_col,action,message\n"
TABLE = HEADER + '0,1,,,stay,"Nothing, so far; caf\u00e9?"\n2,2,3,1,2,NA\n'
EXPECTED_ROWS = [
    Row((0, 1, NULL, NULL), "Nothing, so far; caf\u00e9?", action=4),
    Row((2, 2, 3, 1), "NA", action=2),
]
LANGGROUND_PP = (
    "predator_y,predator_x,prey_in_fov,action,full_comm,crop_comm,ada_embedding\n"
    '1,3,1,5,Prey here. Come.,Prey here,"[0.5, -1e0]"\n'
    '1,3,0,0,No prey. Moving.,No prey,"[0.25, 2]"\n'
)
EMBEDDING_TABLE = 'row;col;action;message;ada_embedding\n0;1;up;hi;"{}"\n'
SHEET_ROWS = [
    HEADER.strip().split(","),
    [0, 1, None, "#N/A", "stay", "Nothing, so far; caf\u00e9?"],
    [2.0, "2", 3, 1, 2, "NA"],
]


def make_workbook(merged_range=None, **rows_by_sheet):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, env_name="predator_prey", **env_config):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, make_game(env_name, env_config))

    return write_and_read


@pytest.fixture
def import_content(dataset_command):
    def write_and_import(content, env_name="predator_prey", **options):
        Path("table.csv").write_text(content, options.get("encoding", "utf-8"))
        result = dataset_command("import", "table.csv", env=env_name, out="out.parquet", **options)
        assert result.status == 0, result.err
        return load_dataset("out.parquet")

    return write_and_import


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace(" caf\u00e9?", "\u00a0cafe\u0301?\0"),
        TABLE.replace(HEADER, " Row , COL,Prey Row,Prey-Col, Action ,Message\n"),
        TABLE.replace("\n", "\n\n,,,,,\n"),
        TABLE.replace("\n", ",,\n"),
        "Predators, week 3\n\n" + TABLE,
        "sep=;\nrow;col;prey_row;prey_col;action;message\n"
        '0;1;-1;-1;Stay;"Nothing, so far; caf\u00e9?"\n2,0;2;3.0;1.000e+00;DOWN;NA',
        "notes\tmessage\taction\tprey_col\tprey_row\tcol\trow\tnotes\n"
        "x\tNothing, so far; caf\u00e9?\t4\tnull\tNaN\t1\t0\n\tNA\t2\t1\t3\t2\t2\n",
        '{"row": 0, "col": 1, "prey_row": null, "action": "stay", "extra": [1],'
        ' "message": "Nothing, so far; caf\u00e9?"}\n\n'
        '{"Row": 2, "col": "2", "prey_row": 3.0, "prey_col": 1, "action": 2, "message": "NA"}\n',
        json.dumps(
            [dict(zip(SHEET_ROWS[0], row, strict=True)) for row in SHEET_ROWS[1:]], indent=1
        ),
        pytest.param(make_workbook(data=SHEET_ROWS), id="xlsx"),
        pytest.param(
            make_workbook(
                notes=[["action"]], data=[["Title"], [], *([None, *row] for row in SHEET_ROWS)]
            ),
            id="xlsx_with_offset",
        ),
        TABLE.replace("message", "message,message_id,belief_id,true_row,reward,comment"),
    ],
)
def test_equivalent_table_formats_give_equal_rows(read_content, content):
    assert read_content(content).rows == EXPECTED_ROWS


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text(st.sampled_from("ab,;\t\"' \n\u2028\u00e9{")).map("<{}>".format), min_size=1),
    st.sampled_from([",", ";", "\t", "json"]),
)
def test_sentences_round_trip_in_every_dialect(tmp_path_factory, messages, dialect):
    path = tmp_path_factory.mktemp("tables") / "table"
    records = [{"row": 1, "action": "up", "message": message} for message in messages]
    with path.open("w", newline="", encoding="utf-8") as file:
        if dialect == "json":
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        else:
            writer = csv.DictWriter(file, records[0], delimiter=dialect)
            writer.writeheader()
            writer.writerows(records)
    assert [row.message for row in read_table(path, make_game("predator_prey")).rows] == messages


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (TABLE + "\n5,0,,,up,Hi\n", "line 5: row is '5', but must be one of: 0, 1, 2, 3, 4"),
        (HEADER + '0,0,,,up,"Two\nlines"\n,0,,,up,Hi\n', "line 4: row is empty"),
        (HEADER + "1.5,0,,,up,Hi\n", "line 2: row is '1.5'"),
        (HEADER + "0,0,?,?,up,Hi\n", r"line 2: prey_row is '\?'"),
        (HEADER + "0,0,,,5,Hi\n", "line 2: action is '5', but must be one of: 0 to 4, up"),
        (HEADER + "0,0,,,jump,Hi\n", "line 2: action is 'jump'"),
        (HEADER + "0,0,,,up,Hi, all\n", "line 2: more cells than the header"),
        (HEADER + '0,0,,,up,"Hi\n0,0,,,up,Ho\n', "line 2: .*quotation marks"),
        ('{"row": 0, "action": 0, "belief": "a"}\n{"row": 0,\n', "line 2: expected one JSON"),
        (LANGGROUND_PP.replace("2]", "2, 3]"), "line 3: the embedding has dimension 3"),
        (LANGGROUND_PP.replace("2]", "..."), "line 3: ada_embedding is not a bracketed list"),
        (LANGGROUND_PP.replace("1,3,0", "1,3,2"), "line 3: prey_in_fov is '2'"),
        ("row,action,Row,message\n0,0,1,Hi\n", "line 1: duplicate column 'row'"),
        ("row,column,prey_row,prey_column,action,message\n0,1,,,,Hi\n", "'col' is missing"),
        ("row,col,preyRow,prey_col,action,message\n0,1,,,,Hi\n", "'prey_row' is missing"),
        ("row,col,prey_row,prey_x,action,message\n0,1,,,,Hi\n", "'prey_col' is missing"),
        ("agent_row,col,action,message\n0,1,,Hi\n", "'row' is missing"),
        ("row,action,message,beleif\n0,,Hi,Here\n", "'belief' is missing"),
        (LANGGROUND_PP.replace("fov", "fow"), "'prey_in_fov' is missing"),
        (
            '{"row": 0, "action": 0, "message": "a"}\n{"row": 0, "action": 0, "mesage": "b"}',
            "line 2: the column 'message' is missing",
        ),
        ('{"row": 0, "Row": 1, "action": 0, "belief": "a"}', "line 1: duplicate column 'row'"),
        ('{"row": 0, "action": 0, "belief": {"a": 1}}', "line 1: belief is a JSON object"),
        ('[{"row": 0, "action": 0, "belief": "a"},\n{"row": 0,', "line 2: expected a JSON array"),
        ('[{"row": 0, "action": 0, "belief": "a"}, 3]', "item 2: expected one JSON object"),
        (HEADER + "0,0,,,up,#NAME?\n", "line 2: message is the spreadsheet error #NAME"),
        (EMBEDDING_TABLE.format("[0,1, 0,25]"), "line 2: a comma in ada_embedding may be"),
        (EMBEDDING_TABLE.format("[0,1,0,05]"), "line 2: a comma in ada_embedding may be"),
        (EMBEDDING_TABLE.format("[0.1,,0.5]"), "line 2: ada_embedding is not a bracketed list"),
        (EMBEDDING_TABLE.format("[]"), "line 2: ada_embedding is not a bracketed list"),
        pytest.param(
            make_workbook(data=[*SHEET_ROWS, [0, 0, None, None, 0, "=F2"]]),
            "sheet 'data', row 4: message is a formula with no stored result",
            id="xlsx_formula",
        ),
        pytest.param(
            make_workbook(a=SHEET_ROWS, b=SHEET_ROWS), "'a', 'b'.*--sheet", id="two_sheets"
        ),
        pytest.param(make_workbook(a=SHEET_ROWS)[:-99], "not a valid .xlsx", id="truncated_xlsx"),
        ("room,action,message\n0,0,Hi\n", "requires a column row or col or"),
        (
            "row,action,text\n0,0,Hi\n",
            "requires a column message or belief. Found: action, row, text",
        ),
        ("row,move,message\n0,0,Hi\n", "an `action` column"),
        (HEADER + "0,0,,,up,[No message]\n", "no message and no belief"),
        (HEADER, "has no rows"),
        ("", "has no rows"),
        (TABLE.encode("cp1252"), "is not utf-8 text.*--encoding"),
    ],
)
def test_invalid_table_error_includes_line_number_and_reason(
    read_content, content, expected_message
):
    with pytest.raises(InputError, match=rf"table\.csv.*{expected_message}"):
        read_content(content)


@pytest.mark.parametrize(
    "cell",
    [
        "[0,5 0,25 1]",
        "[0,5; 0,25; 1]",
        "[0,5;2,5e-1;1]",
        "[0.5,0.25, 1]",
        '[""0.5"", ""0.25"", 1]',
        "[ 0.5  0.25\n 1. ]",
    ],
)
def test_embedding_accepts_decimal_commas_and_points(read_content, cell):
    table = read_content(EMBEDDING_TABLE.format(cell))
    assert table.embeddings.embed(["hi"]).tolist() == [[0.5, 0.25, 1]]


@pytest.mark.parametrize("cell", ["#N/A", "NaN", "NULL", "None", "<NA>"])
def test_null_marker_is_neither_a_sentence_nor_an_action(read_content, cell):
    table = read_content(f"row,action,message,belief\n0,{cell},{cell},Here.\n")
    assert table.rows == [Row((0,), None, "Here.")]


def test_selected_sheet_is_imported_with_its_merged_cells(dataset_command):
    rows = [["row", "action", "message"], [0, "up", "Merged."], [1, "up"]]
    Path("t.xlsx").write_bytes(make_workbook("C2:C3", first=SHEET_ROWS, second=rows))
    dataset_command(
        "import", "t.xlsx", env="predator_prey", sheet="second", embedder="openai:e", out="out"
    )
    assert get_column(load_dataset("out").frame, "message") == ["Merged."] * 2


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_TABLE_BYTES"])
def test_table_exceeding_a_limit_is_rejected(read_content, monkeypatch, limit):
    monkeypatch.setattr(defaults, limit, 1)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_content(TABLE)


@pytest.mark.parametrize(
    ("env_name", "content", "expected_keys"),
    [
        (
            "predator_prey",
            HEADER + "0,0,1,1,up,Near\n0,0,1,2,up,Far\n",
            [(0, 0, 1, 1), (0, 0, NULL, NULL)],
        ),
        (
            "usar",
            'room,bomb,colours,action,belief\n3,4,"Red, Green",0,Seen\n8,,blue,1,No bomb\n',
            [(1, 3, 3), (4, NULL, NULL)],
        ),
        (
            "coin_game",
            "colour,nearest_coin,direction,action,belief\nGreen,none,ahead,turn left,No coin\n",
            [(1, 2, NULL)],
        ),
    ],
)
def test_unobserved_key_fields_are_masked(read_content, env_name, content, expected_keys):
    assert [row.key for row in read_content(content, env_name).rows] == expected_keys


def test_table_with_a_subset_of_key_fields_uses_that_subset(import_content):
    content = "step,agent,colour,row,action,belief\n7,green,green,14,,\u00c7a va.\n"
    dataset = import_content(content, "coin_game", embedder="openai:e", encoding="cp1252")
    names, codes = dataset.compute_keys(make_game("coin_game"))
    assert (names, codes.tolist()) == (("colour",), [[1]])
    stored = {name: get_column(dataset.frame, name) for name in ("step", "agent", "action")}
    assert stored == {"step": [7], "agent": [1], "action": [None]}
    assert dataset.texts("belief").embeddings.tolist() == [make_embedding("\u00c7a va.")]
    assert (dataset.info.source, dataset.info.coverage.key) == ("imported", 0.5)


def test_langground_prey_position_equals_predator_position_with_vision_0(import_content, server):
    dataset = import_content(LANGGROUND_PP, env_config='{"vision": 0}')
    _, codes = dataset.compute_keys(make_game("predator_prey", {"vision": 0}))
    assert codes.tolist() == [[1, 3, 1, 3], [1, 3, NULL, NULL]]
    assert get_column(dataset.frame, "action") == [4, 0]
    assert dataset.texts("message").sentences == ("Prey here", "No prey")
    assert dataset.texts("message").embeddings.tolist() == [[0.5, -1], [0.25, 2]]
    assert server.embedding_requests == []


def test_langground_key_uses_prey_in_fov_with_positive_vision(import_content):
    dataset, env = import_content(LANGGROUND_PP, embedder="openai:e"), make_game("predator_prey")
    names, codes = dataset.compute_keys(env)
    assert (names, codes.tolist()) == (("row", "col", "prey_in_fov"), [[1, 3, 1], [1, 3, 0]])
    env_keys = np.array([[1, 3, 0, 4], [1, 3, NULL, NULL]])
    assert dataset.get_key_scheme(env).project(env_keys).tolist() == codes.tolist()
    assert dataset.embedding_dim == 12


def test_langground_usar_colour_sequence_is_ignored(read_content):
    table = read_content(
        "room,bomb,seq0,seq1,seq2,action,full_comm,crop_comm\n"
        "5,3,2,0,-1,5,Leaving. Bye.,Leaving\n8,-1,-1,-1,-1,1,Clear. Bye.,Clear\n",
        "usar",
    )
    assert table.scheme.names == ("room", "bomb")
    assert table.rows == [Row((2, 2), "Leaving", action=5), Row((4, NULL), "Clear", action=1)]


def test_env_without_key_fields_uses_the_observation_column(read_content):
    (row,) = read_content('observation,action,message\n"[1, 0.5]",wave,Hi\n', COUNTDOWN_ENV).rows
    assert (row.observation.tolist(), row.action) == ([1, 0.5], 1)
    with pytest.raises(InputError, match="line 2: observation has size 1, expected 2"):
        read_content("observation,action,message\n[1],wave,Hi\n", COUNTDOWN_ENV)


def test_output_path_equal_to_the_table_path_is_rejected(dataset_command):
    Path("t.csv").write_text(TABLE, "utf-8")
    result = dataset_command("import", "t.csv", "--force", env="predator_prey", out="./t.csv")
    assert (result.status, Path("t.csv").read_text("utf-8")) == (2, TABLE)
