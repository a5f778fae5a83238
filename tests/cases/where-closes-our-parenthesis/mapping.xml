<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="student" where="id = 1) OR (TRUE"/>
</ETL>
