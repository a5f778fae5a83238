<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="student"><index keys="gender" unique="true"/></collection>
</ETL>
