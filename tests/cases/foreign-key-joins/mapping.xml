<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="author"><ref name="books" table="book"/></collection>
  <collection table="book"><embed table="author"/></collection>
</ETL>
