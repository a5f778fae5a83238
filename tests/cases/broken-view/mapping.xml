<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="v"/>
</ETL>
