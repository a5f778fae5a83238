<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="student"><embed table="mark" on="id" as="object"/></collection>
</ETL>
