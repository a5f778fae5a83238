<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <stable name="student">
    <name>xuesheng.xingming</name>
    <ID>xuesheng.bianhao</ID>
  </stable>
  <where>id &gt; 1 -- not the first</where>
</ETL>
