<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="item">
    <embed table="trait" on="item_id=id" as="pivot" key="code" value="amount">
      <embed table="kind" on="id=kind_id" as="merge" columns="code">
        <field name="code"><check required="true" else="default" default="other"/></field>
      </embed>
    </embed>
  </collection>
</ETL>
