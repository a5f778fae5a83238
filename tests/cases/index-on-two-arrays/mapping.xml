<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="t">
    <ref name="x" table="t" on="id"/>
    <index keys="s, x"/>
    <field name="id"><check min="5" max="1" else="clamp"/></field>
  </collection>
</ETL>
