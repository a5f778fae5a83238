"""A log table of any length, in the shape of the example's: an unindexed id, and bursts in its only index."""

MAPPING = """<ETL><sdb>{}</sdb><tdb>bench</tdb><collection table="log" id="id" chunk-by="ctime">
  <omit column="log_key"/>
  <field name="key.system" from="log_key" split=":" part="1"/>
  <field name="key.class" from="log_key" split=":" part="2"/>
  <field name="key.id" from="log_key" split=":" part="3" type="long"/>
  <field name="value" from="log_value" type="json"/>
</collection></ETL>"""


def generate(source, database, rows):
    places = range(len(str(rows - 1)))
    number = " + ".join(f"{10**place} * d{place}.d" for place in places)
    source.run_script(
        f"""CREATE DATABASE {database}; USE {database};
        CREATE TABLE digit (d INT); INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
        CREATE TABLE log (id VARCHAR(32) NOT NULL, app VARCHAR(10), log_key VARCHAR(60), log_value TEXT,
                          ctime DATETIME, KEY (ctime));
        INSERT INTO log
        SELECT MD5(n), 'billing', CONCAT_WS(':', ELT(1 + n % 3, 'web', 'api', 'batch'), 'Order', n),
               CONCAT('{{"level": "info", "ms": ', n % 400, '}}'),
               TIMESTAMP '2024-03-01 00:00:00' + INTERVAL IF(n % 20000 < 5000, n - n % 20000, n) SECOND
        FROM (SELECT {number} AS n FROM {", ".join(f"digit d{place}" for place in places)}) numbers
        WHERE n < {rows} ORDER BY n;
        ANALYZE TABLE log"""
    )
