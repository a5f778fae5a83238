<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="named"/>
  <collection table="unique_only"><field name="code" clean="trim"/></collection>
  <collection table="dated"/>
</ETL>
