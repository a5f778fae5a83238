"""What a careful engineer would write instead. Usage: peers.py NAME SOURCE_URL TARGET_URL SOURCE_DB TARGET_DB"""

import gc
import sys
import warnings
from urllib.parse import urlsplit

import MySQLdb
from pymongo import MongoClient

STUDENTS_A_RANGE = 10_000


def ranges(source):
    cursor = source.cursor()
    cursor.execute("SELECT MIN(id), MAX(id) FROM student")
    first, last = cursor.fetchone()
    return [f"id >= {low} AND id < {low + STUDENTS_A_RANGE}" for low in range(first, last + 1, STUDENTS_A_RANGE)]


def tuned_script(source):
    """Plain cursors, one dictionary a row, and each lesson's dictionary shared."""
    cursor = source.cursor()
    cursor.execute("SELECT lessonid, lessonname FROM lesson")
    lessons = {lessonid: {"lessonid": lessonid, "lessonname": title} for lessonid, title in cursor.fetchall()}
    for condition in ranges(source):
        documents, marks = [], {}
        cursor.execute(f"SELECT id, name, gender FROM student WHERE {condition}")
        for student, name, gender in cursor.fetchall():
            marks[student] = own = []
            documents.append({"_id": student, "id": student, "name": name, "gender": gender, "mark": own})
        cursor.execute(f"SELECT id, lessonid, score FROM mark WHERE {condition} ORDER BY id, lessonid")
        for student, lessonid, score in cursor.fetchall():
            marks[student].append({"id": student, "lessonid": lessonid, "score": score, "lesson": lessons[lessonid]})
        yield documents


def pandas_recipe(source):
    """`read_sql`, `groupby` and `to_dict`."""
    import pandas as pd

    warnings.simplefilter("ignore")
    lessons = {row["lessonid"]: row for row in pd.read_sql("SELECT * FROM lesson", source).to_dict("records")}
    for condition in ranges(source):
        frame = pd.read_sql(f"SELECT * FROM mark WHERE {condition} ORDER BY id, lessonid", source)
        frame["lesson"] = frame["lessonid"].map(lessons)
        marks = {student: group.to_dict("records") for student, group in frame.groupby("id")}
        students = pd.read_sql(f"SELECT * FROM student WHERE {condition}", source).to_dict("records")
        yield [{"_id": student["id"], **student, "mark": marks.get(student["id"], [])} for student in students]


if __name__ == "__main__":
    name, source_url, target_url, source_db, target_db = sys.argv[1:]
    gc.disable()
    url = urlsplit(source_url)
    connection = MySQLdb.connect(url.hostname, url.username, url.password, source_db, url.port, charset="utf8mb4")
    collection = MongoClient(target_url)[target_db]["student"]
    for batch in globals()[name](connection):
        collection.insert_many(batch, ordered=False)
