<ETL>
  <sdb timezone="UTC">DATABASE</sdb>
  <tdb>DATABASE</tdb>
  <collection table="t">
    <field name="who.name" from="name" clean="nfkc trim collapse upper empty-to-null">
      <check required="true" else="default" default="?"/>
      <check max-length="12"/>
    </field>
    <field name="who.phone" from="phone" clean="digits" nulls="omit"><check regex="\d{4}" else="null"/></field>
    <field name="age" else="clamp"><check min="0" max="130"/></field>
    <field name="price"><check scale="2" else="round"/></field>
    <field name="tags" clean="lower"><check in="a" else="null"/></field>
    <field name="born"><check min="1900-01-01" else="null"/></field>
  </collection>
</ETL>
