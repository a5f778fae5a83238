<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="t">
    <field name="id" clean="trim"/>
    <field name="s"><check regex="(?=a)b"/></field>
    <field name="n"><check min="x"/></field>
    <index keys="nn"/>
  </collection>
</ETL>
