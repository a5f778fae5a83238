<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="post" columns="id">
    <embed table="kind" on="id=kind_id" as="merge" columns="timed">
      <aggregate name="seen.last" table="event" on="kind_id=id" calc="COUNT(*)" when="timed = 0"/>
      <aggregate name="seen.first" table="event" on="kind_id=id" calc="MIN(id)" when="timed = 1"/>
      <aggregate name="seen.last" table="event" on="kind_id=id" calc="MAX(at)" when="timed = 1"/>
    </embed>
  </collection>
</ETL>
