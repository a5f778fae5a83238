-- No two values are the same.
CREATE TABLE event (id INT PRIMARY KEY, payload JSON);
INSERT INTO event
SELECT n, JSON_OBJECT(
  'kind', ELT(1 + n % 3, 'view', 'click', 'buy'), 'session', MD5(n), 'score', n % 1000 / 8e0 + 0.03125e0, 'mobile', n % 2 = 0,
  'user', JSON_OBJECT('id', n * 7, 'name', CONCAT('Zoë ', n), 'referrer', NULL),
  'items', JSON_ARRAY(JSON_OBJECT('sku', n % 977, 'count', 1 + n % 4), JSON_OBJECT('sku', n % 331, 'count', 2)))
FROM {numbers} WHERE n <= {rows} ORDER BY n;
