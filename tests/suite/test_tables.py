import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from agentlens.suite.parsing.problems import Problems
from agentlens.suite.parsing.tables import read_table

CLEAN = 'id,input,expected\n007,"a, b; ""c""\nd",no\né,1.50,12:30\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("id,input,expected", " ID,Input ,EXPECTED"),
        "Support cases, by id\n,,\n\n" + CLEAN + ",,\n \n",
        CLEAN + "id,input,expected\n",
        'id;input;expected\n007;"a, b; ""c""\nd";no\né;1.50;12:30',
        'sep=;\nid;input;expected\n007;"a, b; ""c""\nd";no\né;1.50;12:30',
        'id\tinput\texpected\n007\t"a, b; ""c""\nd"\tno\né\t1.50\t12:30',
        'id, input, expected\n007, "a, b; ""c""\nd", no\né, 1.50, 12:30',
        ',id,input,expected,,\n,007,"a, b; ""c""\nd",no,,\n,é,1.50,12:30,,,',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(folder, text):
    assert [
        (case.id, case.input, case.expected, case.metadata) for case in folder.cases_in("a.csv", text.encode())
    ] == [
        ("007", 'a, b; "c"\nd', "no", {}),
        ("é", "1.50", "12:30", {}),
    ]


def test_lines_count_titles_and_line_breaks_in_cells(folder):
    assert [case.line for case in folder.cases_in("a.csv", "Title\n" + CLEAN)] == [3, 5]


def test_what_each_column_means(folder):
    first, second = folder.cases_in(
        "a.csv",
        """
        id,Input.orderId,input.text,expected,tags,Expected Failure,evaluators,Ticket URL,metadata.tag
        a,7, hi ,ok,"x, y",TRUE,"[contains, {max_steps: 3}]",u,t
        b,8,,,,,,,
        """,
    )
    assert (first.input, first.tags, first.expected_failure) == ({"orderId": "7", "text": " hi "}, ("x", "y"), True)
    assert [check.name for check in first.checks] == ["contains", "max_steps"]
    assert first.metadata == {"ticket_url": "u", "tag": "t"}
    assert (second.input, second.expected, second.metadata) == ({"orderId": "8", "text": ""}, UNSET, {})


def test_a_cell_may_be_long(folder):
    assert len(folder.cases_in("a.csv", "id,input\na," + "x" * 500_000)[0].input) == 500_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,input,expcted\na,b,c", "a.csv:1: unknown column `expcted`. Did you mean `expected`?"),
        ("id,input,expected,tag\na,b,c,d", "a.csv:1: unknown column `tag`. Did you mean `tags`?"),
        ("id,input,answer\na,b,c", "a.csv:1: unknown column `answer`; name it `expected`"),
        ("Title\nid;inptu\na;b", "a.csv:2: no column `input`, but there is `inptu`"),
        ("id,text\na,b", "a.csv:1: no column `input`; the header must name `input`, and has `id, text`"),
        ("id,input,Input\na,b,c", "a.csv:1: two columns are named `input`"),
        ("id,input,input.x\na,b,c", "both fill `input`"),
        ("id,input\na,Hello, world", "a.csv:2: the row has a cell under no column name"),
        ('id,input\na,b\nc,"open\nd,e', "a.csv:3: a quoted cell does not end"),
        ("id,input,expected\na,b,c\nTotal,,", "a.csv:3: this entry has no `input`"),
        ("id,input,expected_failure\na,b,maybe", "a.csv:2: `expected_failure` is `maybe`; write true or false"),
        ("id,input\n", "a.csv:1: the file has no cases"),
        (CLEAN.encode("cp1252"), "a.csv:4: the file is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    ],
)
def test_a_doubtful_table_gets_one_message(folder, content, message):
    (line,) = folder.refusal(folder.cases_in, "a.csv", content).splitlines()
    assert message in line


cells = st.text(st.characters(codec="utf-8", exclude_characters="\r") | st.sampled_from(',;\t"\n '), max_size=8)


@given(st.lists(cells, max_size=5), st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_what_a_csv_writer_wrote_reads_back(tmp_path_factory, outputs, delimiter, quoting):
    rows = [{"case": str(number), "output": output} for number, output in enumerate(outputs)]
    written = io.StringIO()
    writer = csv.DictWriter(written, ["case", "output"], delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(written.getvalue().encode())
    problems = Problems()
    assert [row.cells for row in read_table(path, ["case", "output"], problems).rows] == rows
    problems.raise_if_any()
