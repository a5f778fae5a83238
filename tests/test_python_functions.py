"""`<python>`."""

import datetime as dt
import textwrap

import pytest
from bson import Decimal128, Int64


@pytest.fixture
def run_with(world):
    world.sql(
        """CREATE TABLE p (id INT PRIMARY KEY, big BIGINT, day DATE, doc JSON, secret INT);
           CREATE TABLE c (id INT PRIMARY KEY, p INT, price DECIMAL(5,2));
           INSERT INTO p VALUES (1, 9007199254740993, '2020-05-00', '{"a": 1}', 1), (2, NULL, '2020-01-02', '[]', 1),
                                (3, 3, NULL, NULL, 1), (4, -1, NULL, NULL, 1);
           INSERT INTO c VALUES (1, 1, 1.50), (2, 3, 2.00)"""
    )

    def run(body, status=0):
        source = f"import pandas as pd\ndef outer(frame):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        source += "def inner(frame):\n    return frame.assign(twice=frame.price * 2).drop(columns=['id', 'p'])\n"
        (world.folder / f"{world.name}.py").write_text(source)
        world.map(
            f"""<collection table="p" max-rejects="100%">
                  <omit column="secret"/><field name="big"><check min="0"/></field><python call="{world.name}:outer"/>
                  <embed table="c" on="p=id"><python call="{world.name}:inner"/></embed>
                </collection>"""
        )
        return world.run("--chunk-rows", 2, status=status)

    return run


def test_a_function_drops_rows_and_changes_columns(world, run_with):
    outcome = run_with(
        """
        assert "secret" not in frame and 4 not in set(frame.id)
        assert all(isinstance(kind, pd.ArrowDtype) for kind in frame.dtypes)
        frame = frame[frame.id != 3].sort_values("id", ascending=False)
        frame["doc"] = frame.doc.str.replace("[]", "[2]")
        frame["big"] = frame.id.map(pd.Series({1: 2**53 + 1}, dtype="int64[pyarrow]"))
        frame["extra.tags"] = [[n, "x"] for n in frame.id]
        return frame"""
    )
    line = {"price": Decimal128("1.50"), "twice": Decimal128("3.00")}
    world.assert_holds(
        "p",
        [
            {
                "_id": 1,
                "id": 1,
                "big": Int64(2**53 + 1),
                "day": "2020-05-00",
                "doc": {"a": 1},
                "extra": {"tags": [1, "x"]},
                "c": [line],
            },
            {
                "_id": 2,
                "id": 2,
                "big": None,
                "day": dt.datetime(2020, 1, 2),
                "doc": [2],
                "extra": {"tags": [2, "x"]},
                "c": [],
            },
        ],
    )
    counts = {
        path: [account[name] for name in ("migrated", "left_out", "set_aside")]
        for path, account in outcome.accounts.items()
    }
    assert counts == {"p": [2, 1, 1], "p/c": [1, 1, 0]}


@pytest.mark.parametrize(
    ("body", "status", "phrase"),
    [
        ("return frame.reset_index(drop=True)", 1, "must keep its rows' index"),
        ("return pd.concat([frame, frame])", 1, "repeat no row"),
        ("frame.id", 1, "must return a DataFrame, not NoneType"),
        ("raise ValueError(frame.big.max())", 1, "raised ValueError at "),
        ("return frame.assign(c=1)", 1, '"c", which clashes'),
        ("return frame.assign(_id=1)", 1, '"_id", which clashes'),
        ("return frame.assign(x=pd.Timedelta(1))", 1, "BSON cannot hold"),
        ("return frame.assign(x=object())", 1, "BSON cannot hold"),
        ("return frame.assign(x=frame.id.map({1: 5}))", 1, "int64[pyarrow]"),
        ("return (", 2, "SyntaxError"),
    ],
)
def test_a_function_that_breaks_the_rules_gets_a_message(world, run_with, body, status, phrase):
    said = run_with(body, status).err
    assert phrase in said and "9007199254740993" not in said
    assert world.db.p.count_documents({}) == 0


def test_a_copy_is_stored_as_its_original_is(world):
    world.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, d TEXT, day TEXT); INSERT INTO t VALUES (1, '12345.670', '2020-01-31')"
    )
    (world.folder / f"{world.name}.py").write_text(
        "def copy(frame):\n    return frame.assign(d2=frame.d, day3=frame.day)"
    )
    world.map(
        f"""<collection table="t">
              <field name="d" type="decimal"/><field name="day" type="date"/><python call="{world.name}:copy"/>
              <field name="day2" calc="COALESCE(day, '2000-01-01')"/><field name="text" merge="{{day}} {{d}}"/>
            </collection>""",
        sdb='timezone="Asia/Shanghai"',
    )
    world.run()
    number, day = Decimal128("12345.670"), dt.datetime(2020, 1, 31)
    world.assert_holds(
        "t",
        [
            {
                "_id": 1,
                "id": 1,
                "d": number,
                "day": day,
                "day2": day,
                "text": "2020-01-31 12345.670",
                "d2": number,
                "day3": day,
            }
        ],
    )
