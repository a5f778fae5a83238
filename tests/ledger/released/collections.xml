<collection table="orders" max-rejects="50%">
  <field name="code"><check min-length="2"/></field>
  <field name="age" type="int" else="null"/>
  <embed table="line" on="o=id"/>
  <embed name="label" table="tag" on="name=tag"/>
  <index keys="code" unique="true"/>
</collection>
<collection table="visit" id="id" chunk-by="at"/>
