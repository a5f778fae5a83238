<?xml version="1.0" encoding="UTF-8"?>
<!-- Tickets spread over all shards, and an inverted index from passenger to tickets. The target must be a mongos.
     Its data is in ../data/railway.sql. -->
<ETL>
  <sdb type="mysql" conn="mysql_default" timezone="Asia/Shanghai">railway</sdb>
  <tdb type="mongodb" conn="mongo_default">railway</tdb>
  <collection table="ticket">
    <shard key="_id" hashed="true"/>
  </collection>
  <collection name="passenger_tickets" table="ticket" group-by="passenger">
    <ref name="tickets" table="ticket"/>
    <shard key="_id" hashed="true"/>
  </collection>
</ETL>
