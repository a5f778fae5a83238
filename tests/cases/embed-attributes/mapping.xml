<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="student" nulls="omit">
    <omit column="name"/><omit column="gender"/>
    <embed name="top.mark" table="mark" on="id" order-by="score DESC" limit="1" as="object">
      <omit column="id"/>
      <embed table="lesson" on="lessonid" as="merge" nulls="keep"/>
    </embed>
    <ref name="passed" table="mark" on="id" where="score >= 60"/>
    <ref name="scores" table="mark" on="id" value="score" order-by="score"/>
  </collection>
</ETL>
