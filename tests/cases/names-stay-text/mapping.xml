<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection name="t" table="a`; DROP %s"/>
</ETL>
