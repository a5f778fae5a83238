<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection name="outside" table="t"><shard key="c"/></collection>
  <collection name="cleaned" table="t"><shard key="a"/><field name="a" clean="trim"/></collection>
  <collection name="omitted" table="t"><shard key="b"/><omit column="b"/></collection>
  <collection name="array" table="t" id="s"><shard key="s"/></collection>
  <collection name="twice" table="t"><shard key="a, A"/></collection>
  <collection name="function" table="t"><shard key="a"/><python call="copy:copy"/></collection>
  <collection name="unique" table="t">
    <shard key="a" hashed="true"/>
    <index keys="c, a" unique="true"/>
  </collection>
</ETL>
