<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <stable name="student"><name>s.name</name></stable>
  <stable name="mark"><score>s.score</score></stable>
  <stable name="lesson"><lessonname>s.title</lessonname><lessonname>l.title</lessonname></stable>
  <where>MARK.id = student.id and mark.score between 60 and 100 AND (mark.lessonid = lesson.lessonid)
    and lesson.lessonname != 'x and y' and (student.gender = '男' or student.id = 2)</where>
</ETL>
