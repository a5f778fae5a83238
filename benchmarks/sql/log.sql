-- The example's log table: an unindexed id, and bursts in its only index.
CREATE TABLE log (id VARCHAR(32) NOT NULL, app VARCHAR(10), log_key VARCHAR(60), log_value TEXT, ctime DATETIME, KEY (ctime));
INSERT INTO log
SELECT MD5(n), 'billing', CONCAT_WS(':', ELT(1 + n % 3, 'web', 'api', 'batch'), 'Order', n),
       CONCAT('{{"level": "info", "ms": ', n % 400, '}}'),
       TIMESTAMP '2024-03-01 00:00:00' + INTERVAL IF(n % 20000 < 5000, n - n % 20000, n) SECOND
FROM {numbers} WHERE n <= {rows} ORDER BY n;
