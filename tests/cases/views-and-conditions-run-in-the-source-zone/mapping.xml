<ETL>
  <sdb timezone="Asia/Shanghai">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="v" id="id"/>
  <collection table="e" where="dt &lt;= NOW() OR dt IS NULL"><omit column="dt"/></collection>
</ETL>
