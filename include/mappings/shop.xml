<?xml version="1.0" encoding="UTF-8"?>
<!-- A dirty shop: one document a customer, with their orders, lines and products. Its data is in ../data/shop.sql. -->
<ETL>
  <sdb type="mysql" conn="mysql_default" timezone="Europe/London">shop</sdb>
  <tdb type="mongodb" conn="mongo_default">shop</tdb>
  <collection name="customers" table="customer" max-rejects="2%">
    <omit column="password"/>
    <omit column="first_name"/>
    <omit column="last_name"/>
    <field name="contact.email" from="email" clean="trim lower">
      <check regex="[^@ ]+@[^@ ]+" else="null"/>
    </field>
    <field name="contact.phone" from="phone" clean="nfkc digits"/>
    <field name="gender">
      <replace old="男" new="M"/>
      <replace old="女" new="F"/>
      <check in="M, F" else="null"/>
    </field>
    <field name="age" type="int"><check min="0" max="130" else="reject"/></field>
    <field name="born" type="date" format="%d/%m/%Y" else="null"/>
    <field name="tags" split=";" clean="trim lower"/>
    <field name="name" merge="{first_name} {last_name}" clean="trim"/>
    <field name="city" from="address" split="," part="2" clean="trim" nulls="omit"/>
    <embed name="orders" table="orders" on="customer_id=id" order-by="placed desc">
      <omit column="customer_id"/>
      <field name="status">
        <replace old="0" new="open"/>
        <replace old="1" new="paid"/>
        <replace old="2" new="shipped"/>
      </field>
      <embed name="lines" table="line" on="order_id=id">
        <field name="price"><check scale="2" else="round"/></field>
        <field name="quantity"><check min="1"/></field>
        <field name="total" calc="ROUND(price * quantity, 2)"/>
        <embed name="product" table="product" on="id=product_id">
          <field name="details" type="json" else="null"/>
        </embed>
      </embed>
    </embed>
    <index keys="contact.email"/>
  </collection>
</ETL>
