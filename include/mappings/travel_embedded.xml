<?xml version="1.0" encoding="UTF-8"?>
<!-- A travel site, fully embedded: one read gives a sight's whole page. Its data is in ../data/travel.sql. -->
<ETL>
  <sdb type="mysql" conn="mysql_default" timezone="Asia/Shanghai">travel</sdb>
  <tdb type="mongodb" conn="mongo_default">travel_embedded</tdb>
  <collection table="sight">
    <embed name="guides" table="guide" on="sight_id=id">
      <embed name="author" table="member" on="id=member_id"/>
      <embed name="attachments" table="attachment" on="guide_id=id"/>
      <embed name="comments" table="comment" on="guide_id=id">
        <embed name="author" table="member" on="id=member_id"/>
      </embed>
      <embed name="likes" table="guide_like" on="guide_id=id">
        <embed name="member" table="member" on="id=member_id"/>
      </embed>
    </embed>
  </collection>
</ETL>
