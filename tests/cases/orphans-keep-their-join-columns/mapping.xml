<ETL>
  <sdb>DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="orders">
    <embed table="line" on="order_id=id" columns="quantity" orphans="lost_lines"/>
    <embed table="note" on="order_id=id" columns="body" orphans="lost_notes"><omit column="order_id"/></embed>
  </collection>
</ETL>
