<?xml version="1.0" encoding="UTF-8"?>
<!-- A log table that may be read 20 hours a day, as one collection an application. Its data is in ../data/logs.sql. -->
<ETL>
  <sdb type="mysql" conn="mysql_default" timezone="Asia/Shanghai">applog</sdb>
  <tdb type="mongodb" conn="mongo_default">applog</tdb>
  <window start="13:00" end="09:00"/>
  <sync every="1m"/>
  <collection name="billing_log" table="log" where="app = 'billing'" id="id" chunk-by="ctime">
    <omit column="log_key"/>
    <field name="value" from="log_value" type="json"/>
    <field name="key.system" from="log_key" split=":" part="1"/>
    <field name="key.class" from="log_key" split=":" part="2"/>
    <field name="key.id" from="log_key" split=":" part="3" type="long"/>
    <index keys="key.class, key.id"/>
  </collection>
  <collection name="search_log" table="log" where="app = 'search'" id="id" chunk-by="ctime">
    <omit column="log_key"/>
    <field name="value" from="log_value" type="json"/>
    <field name="key.system" from="log_key" split=":" part="1"/>
    <field name="key.class" from="log_key" split=":" part="2"/>
    <field name="key.id" from="log_key" split=":" part="3" type="long"/>
    <index keys="key.class, key.id"/>
  </collection>
</ETL>
