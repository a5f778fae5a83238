<ETL>
  <sdb timezone="America/New_York">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="t"><field name="at"/><field name="ms" from="at" precision="ms"/></collection>
</ETL>
