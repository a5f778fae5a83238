<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="p"><omit column="k"/><ref table="c" on="k"/></collection>
</ETL>
