<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="mark"><field name="score"><check min="55" else="fail"/></field></collection>
</ETL>
