"""Storage and query time: a join in MySQL, `$lookup` over flat collections, and one nested collection."""

import argparse
import random
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument

from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.demo.process import scratch
from airflow_rdb2mongo.report.text import table
from benchmarks.measure import describe
from benchmarks.shapes import DIGITS, SHAPES
from tests.world import World

SCHOOL = SHAPES["school"]
MAPPING = """<collection name="nested" table="student">
  <embed table="mark" on="id"><embed table="lesson" on="lessonid"/></embed>
</collection>
<collection table="student"/><collection table="lesson"/><collection table="mark"><index keys="id"/></collection>"""
JOIN = """SELECT s.id, name, gender, m.lessonid, score, lessonname
FROM student s JOIN mark m ON m.id = s.id JOIN lesson l ON l.lessonid = m.lessonid"""
LOOKUP = [
    {"$lookup": {"from": "mark", "localField": "_id", "foreignField": "id", "as": "mark"}},
    # One look-up a student, not one a mark.
    {"$lookup": {"from": "lesson", "localField": "mark.lessonid", "foreignField": "_id", "as": "lesson"}},
]
WAYS = ("MySQL join", "MongoDB, $lookup", "MongoDB, nested")


def storage(world, cursor):
    """MB of data and indexes: each way's as stored, then MongoDB's two without compression of the documents."""
    world.client.admin.command("fsync")
    cursor.execute(
        "SELECT SUM(data_length + index_length) FROM information_schema.tables "
        "WHERE table_schema = DATABASE() AND table_name != 'digit'"
    )
    stored, plain = [float(cursor.fetchone()[0])], []
    for names in (("student", "mark", "lesson"), ("nested",)):
        stats = [world.db.command("collStats", name) for name in names]
        indexes = sum(
            each["totalIndexSize"]
            - sum(i["block-manager"]["file bytes available for reuse"] for i in each["indexDetails"].values())
            for each in stats
        )
        stored.append(indexes + sum(each["storageSize"] - each["freeStorageSize"] for each in stats))
        plain.append(indexes + sum(each["size"] for each in stats))
    return [size / 1e6 for size in stored + plain]


def readers(world, cursor):
    """Each fetches a student's transcript, or everyone's. `decode` gives its (student, lesson name, score)."""
    raw = CodecOptions(RawBSONDocument)

    def join(student):
        cursor.execute(JOIN + (f" WHERE s.id = {student}" if student else ""))
        return cursor.fetchall()

    def lookup(student):
        return list(
            world.db.get_collection("student", raw).aggregate(
                [{"$match": {"_id": student} if student else {}}, *LOOKUP]
            )
        )

    def nested(student):
        return list(world.db.get_collection("nested", raw).find({"_id": student} if student else {}))

    def looked_up(found):
        names = {each["_id"]: each["lessonname"] for each in found[0]["lesson"]}
        return {(each["id"], names[each["lessonid"]], each["score"]) for each in found[0]["mark"]}

    return [
        (join, lambda found: {(row[0], row[5], row[4]) for row in found}),
        (lookup, looked_up),
        (nested, lambda found: {(m["id"], m["lesson"]["lessonname"], m["score"]) for m in found[0]["mark"]}),
    ]


def median_seconds(work, arguments):
    taken = []
    for argument in arguments:
        began = time.perf_counter()
        work(argument)
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)


def grow(world, before, students):
    """The school's own inserts, for the new students alone."""
    for line in SCHOOL.script(students).splitlines()[-2:]:
        line = line.replace(f"n <= {students}", f"n BETWEEN {before + 1} AND {students}")
        world.sql(line.replace(" ORDER BY", f" WHERE id > {2017000 + before} ORDER BY"))
    world.sql("ANALYZE TABLE student, lesson, mark")
    world.run("--no-verify")


def experiment(world, students):
    with world.source.connect(database=world.name) as connection, connection.cursor() as cursor:
        sizes, ways = storage(world, cursor), readers(world, cursor)
        chosen = [2017000 + n for n in random.Random(0).sample(range(1, students + 1), 100)]
        if len({frozenset(decode(read(chosen[0]))) for read, decode in ways}) != 1:
            raise SystemExit("The transcripts differ.")
        everyone = [median_seconds(read, [None] * (3 if students <= 2000 else 1)) for read, _ in ways]
        one = [1000 * median_seconds(read, chosen) for read, _ in ways]
    return sizes, one, everyone


def against_the_grain(world):
    """A question that does not start from a student, and a change to a row that is copied."""
    with world.source.connect(database=world.name) as connection, connection.cursor() as cursor:
        by_lesson = {"$group": {"_id": "$lessonid", "mean": {"$avg": "$score"}}}
        unwound = [{"$unwind": "$mark"}, {"$group": {"_id": "$mark.lessonid", "mean": {"$avg": "$mark.score"}}}]
        renaming = {"$set": {"mark.$.lesson.lessonname": "new"}}
        others = [
            lambda: cursor.execute("SELECT lessonid, AVG(score) FROM mark GROUP BY lessonid"),
            lambda: list(world.db.mark.aggregate([by_lesson])),
            lambda: list(world.db.nested.aggregate(unwound)),
            lambda: cursor.execute("UPDATE lesson SET lessonname = 'new' WHERE lessonid = 101"),
            lambda: world.db.lesson.update_one({"_id": 101}, {"$set": {"lessonname": "new"}}),
            lambda: world.db.nested.update_many({"mark.lessonid": 101}, renaming),
        ]
        return [median_seconds(lambda work: work(), [work]) for work in others]


def plot(folder, counts, sizes, one, everyone):
    from matplotlib import pyplot, ticker

    pyplot.rcParams |= {
        "svg.fonttype": "none",
        "svg.hashsalt": "",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    for name, panels in {
        "storage": [("Stored, with indexes (MB)", sizes)],
        "time": [("One transcript (ms)", one), ("All transcripts (s)", everyone)],
    }.items():
        figure, axes = pyplot.subplots(
            1, len(panels), figsize=(1 + 4.5 * len(panels), 3.6), squeeze=False, layout="constrained"
        )
        for axis, (title, values) in zip(axes[0], panels, strict=True):
            for at, way in enumerate(WAYS):
                axis.loglog(counts, [row[at] for row in values], marker="os^"[at], label=way)
            axis.set(title=title, xlabel="Students")
            axis.set_xticks(counts, [f"{count:,}" for count in counts])
            axis.minorticks_off()
            axis.yaxis.set(major_locator=ticker.LogLocator(subs=(1, 3)), major_formatter="{x:g}")
            axis.grid(alpha=0.25)
        axis.legend(frameon=False)
        figure.savefig(folder / f"nesting-{name}.svg", metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, nargs="+", default=[500, 1000, 2000, 5000, 10_000, 20_000])
    parser.add_argument("--plots", type=Path, help="a folder to draw the two plots into")
    args, found = parser.parse_args(), []
    with (
        mysql_server("--skip-log-bin", flavour="mysql") as source,
        mongo_server() as target,
        scratch("nesting") as folder,
    ):
        if source.emulated != target.emulated:
            raise SystemExit(
                "One server runs under emulation and the other does not, so their times cannot be compared."
            )
        with World(source, target, folder) as world:
            world.sql(DIGITS + SCHOOL.script(0))
            world.map(MAPPING)
            for before, students in pairwise([0, *args.students]):
                grow(world, before, students)
                found.append(experiment(world, students))
                print(f"{students:,} students measured", file=sys.stderr)
            others = against_the_grain(world)
    sizes, one, everyone = zip(*found, strict=True)
    print(f"25 lessons; {describe(source, target).partition(', which')[0]}{' and MySQL' * source.emulated}")
    for title, header, values in [
        ("Stored with indexes, MB", (*WAYS, "flat, uncompressed", "nested, uncompressed"), sizes),
        ("One transcript, ms", WAYS, one),
        ("All transcripts, s", WAYS, everyone),
    ]:
        rows = [(count, *(f"{value:.3g}" for value in row)) for count, row in zip(args.students, values, strict=True)]
        print("\n".join(["", title, *table(("students", *header), rows)]))
    rows = [("Mean score of each lesson", *others[:3]), ("Renaming a lesson", *others[3:])]
    rows = [(what, *(f"{value:.3g}" for value in values)) for what, *values in rows]
    print("\n".join(["", *table((f"{args.students[-1]:,} students, s", *WAYS), rows)]))
    if args.plots:
        plot(args.plots, args.students, sizes, one, everyone)


if __name__ == "__main__":
    main()
