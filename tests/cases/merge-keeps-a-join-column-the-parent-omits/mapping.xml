<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="g"><omit column="t"/><embed table="l" on="t" as="merge"/></collection>
</ETL>
