<ETL>
  <sdb>DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="t"/>
</ETL>
