"""What MongoDB would refuse of an `<index>` is a mistake in the mapping, and our filters agree with its own."""

import re
from datetime import datetime

import bson
import pytest
from bson import Decimal128, Int64

from airflow_rdb2mongo.layout.index_filters import folded, matches
from airflow_rdb2mongo.mapping.partial_filters import parse_filter

DEEP = '{"$or": [{"$and": [{"$or": [{"n": 1}, {"n": 2}]}, {"id": 1}]}, {"id": 2}]}'
MISTAKES = {
    'keys="title txt"': 'one of asc, desc, 2dsphere, text, hashed, not "txt"',
    'keys="title text, n, note text"': "must stand together",
    'keys="note text" ignore-case="true"': "ignores case by itself",
    'keys="note text, tags"': "two text indexes",
    'keys="n hashed, place 2dsphere"': "both 2dsphere and hashed",
    'keys="n hashed, id hashed"': "hashes one key",
    'keys="n hashed" unique="true"': "cannot keep values unique",
    'keys="n hashed, tags"': 'in an array, as "tags" is',
    'keys="title 2dsphere"': "needs geometry",
    'keys="title" locale="fr"': 'Add ignore-case="true"',
    'keys="title" ignore-case="true" locale="de-DE"': 'Did you mean "de"?',
    'keys="day" expire-after="a month"': "such as 0s, 20m, 5h or 30d",
    'keys="day" expire-after="30000d"': "up to 24855d",
    'keys="day, n" expire-after="1d"': "on one field",
    'keys="n" expire-after="1d"': "holds no dates",
    'keys="day" expire-after="2d"': "two expire-after",
    """keys="n" partial='{n: 1}'""": "not valid extended JSON",
    """keys="n" partial='{"day": {"$date": "soon"}}'""": "not valid extended JSON",
    """keys="n" partial='[]'""": "needs an object",
    """keys="n" partial='{"n": 1, "n": 2}'""": 'has "n" twice',
    """keys="n" partial='{"titel": 1}'""": 'Did you mean "title"?',
    """keys="n" partial='{"n": {"$ne": 1}}'""": "cannot use $ne",
    """keys="n" partial='{"$nor": [{"n": 1}]}'""": "cannot use $nor",
    """keys="n" partial='{"n": {"$exists": false}}'""": '{"field": null}',
    """keys="n" partial='{"title": {"$regex": "a"}}'""": "regular expression",
    """keys="n" partial='{"n": {"$type": "strng"}}'""": 'Did you mean "string"?',
    f"""keys="n" unique="true" partial='{DEEP}'""": "4 levels",
}


def test_each_mistake_has_its_line_and_cure(world):
    world.sql(
        """CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, title TEXT, note TEXT, n INT, tags SET('a'), place POINT,
                           day DATE)"""
    )
    right = f"""<index keys="day" expire-after="1d"/><index keys="n" partial='{DEEP}'/>"""
    wrong = "".join(f"\n<index {attributes}/>" for attributes in MISTAKES)
    sharded = """<collection name="s" table="t" id-type="int"><shard key="id"/></collection>
        <collection name="u" table="t"><shard key="id"/><index keys="id" unique="true" ignore-case="true"/>
        </collection><collection name="v" table="t" id="tags" id-type="int"/>"""
    world.map(f'<collection table="t">{right}{wrong}\n</collection>{sharded}')
    found = re.findall(r"mapping\.xml:(\d+): (.*)", world.cli("check", status=2).text)
    cures = [*MISTAKES.values(), 'one _id. Use "_id"', "may lie on different shards", "array of this SET"]
    assert {int(line) for line, _ in found} == set(range(4, 4 + len(cures)))
    for line, cure in enumerate(cures, 4):
        assert any(cure in message for at, message in found if int(at) == line), (cure, found)


def test_filters_take_the_documents_that_mongodb_takes(world):
    values = [None, 1, Int64(1), 1.5, Decimal128("1.0"), True, "1", "Open", "open", datetime(2020, 1, 1), [], [1, 5]]
    values += [{"b": 1}, [{"b": 1}, {"c": 2}], b"1", float("nan")]
    documents = [{"_id": -1}, *({"_id": at, "a": value} for at, value in enumerate(values))]
    world.db.t.insert_many(documents)
    tests = ["null", "1", "true", '"open"', "[1, 5]", '{"b": 1}', '{"$gt": 1, "$lt": 3}', '{"$gte": "P"}']
    tests += ['{"$in": [null, 5]}', '{"$exists": true}', '{"$type": ["number", "array"]}', '{"$type": 18}']
    tests += ['{"$lte": {"$date": "2020-01-01T00:00:00Z"}}']
    texts = [f'{{"{name}": {test}}}' for name in ("a", "a.b") for test in tests]
    for text in [*texts, '{"$or": [{"a": 1, "_id": 2}, {"$and": [{"a": "1"}]}]}']:
        conditions = bson.decode(parse_filter(text))
        for locale in (None, "en"):
            found = world.db.t.find(conditions, collation=locale and {"locale": locale, "strength": 2})
            ours = [each["_id"] for each in documents if matches(conditions, each, locale)]
            assert ours == sorted(each["_id"] for each in found), (text, locale)


@pytest.mark.parametrize("locale", ["en", "tr"])
def test_case_is_ignored_as_mongodb_ignores_it(world, locale):
    words = ["ann", "ANN", "änn", "ÄNN", "a\u0308nn", "\uff41nn", "an\u200bn", "ann ", "a nn", "ﬁn", "FIN"]
    words += ["straße", "STRASSE", "STRAẞE", "ΟΔΟΣ", "οδος", "かな", "カナ", "ISIK", "\u0131s\u0131k", "İSİK", "isik"]
    world.db.t.insert_many({"word": word} for word in words)
    groups = world.db.t.aggregate(
        [{"$group": {"_id": "$word", "words": {"$push": "$word"}}}], collation={"locale": locale, "strength": 2}
    )
    ours = {tuple(other for other in words if folded(other, locale) == folded(word, locale)) for word in words}
    assert ours == {tuple(group["words"]) for group in groups}
