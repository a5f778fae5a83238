<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <!-- A member without posts is unreferenced, and no orphan. -->
  <collection table="post" max-rejects="0"><embed name="author" table="members" on="id=member_id" as="object"/></collection>
  <collection name="writers" table="posts" group-by="member_id"><ref name="posts" table="posts" value="id"/></collection>
  <collection name="people" table="member"><embed table="posts" on="member_id=id"/></collection>
</ETL>
