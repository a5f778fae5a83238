<?xml version="1.0" encoding="UTF-8"?>
<!-- The same travel site with arrays of ids: each thing is stored once. Its data is in ../data/travel.sql. -->
<ETL>
  <sdb type="mysql" conn="mysql_default" timezone="Asia/Shanghai">travel</sdb>
  <tdb type="mongodb" conn="mongo_default">travel_ids</tdb>
  <collection table="sight">
    <ref name="guides" table="guide" on="sight_id=id"/>
  </collection>
  <collection table="guide">
    <ref name="attachments" table="attachment" on="guide_id=id"/>
    <ref name="comments" table="comment" on="guide_id=id"/>
    <ref name="liked_by" table="guide_like" on="guide_id=id" value="member_id"/>
  </collection>
  <collection table="attachment"/>
  <collection table="comment"/>
  <collection table="member"/>
</ETL>
