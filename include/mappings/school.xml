<?xml version="1.0" encoding="UTF-8"?>
<!-- One document a student, with their marks, and each mark with its lesson. -->
<ETL>
  <sdb type="mysql" conn="mysql_default" timezone="Asia/Shanghai">school</sdb>
  <tdb type="mongodb" conn="mongo_default">mydb</tdb>
  <collection name="student" table="student">
    <omit column="password"/>
    <field name="name" clean="trim">
      <check required="true" min-length="1"/>
    </field>
    <field name="gender">
      <check in="男, 女" else="null"/>
    </field>
    <embed name="mark" table="mark" on="id">
      <field name="score">
        <check min="0" max="100" else="reject"/>
      </field>
      <embed name="lesson" table="lesson" on="lessonid"/>
    </embed>
    <index keys="name"/>
  </collection>
</ETL>
