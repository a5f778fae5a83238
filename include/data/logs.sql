-- A generated application log of 20,000 rows. Its id has no index; its only index, on ctime, has dense bursts.
SET NAMES utf8mb4;
CREATE DATABASE applog CHARACTER SET utf8mb4;
USE applog;

CREATE TABLE log (
  id VARCHAR(32) NOT NULL,
  app VARCHAR(10) NOT NULL,
  log_key VARCHAR(60) NOT NULL,
  log_value TEXT,
  ctime DATETIME,
  KEY (ctime)
);

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
INSERT INTO log
SELECT MD5(n), ELT(1 + n % 2, 'billing', 'search'),
       CONCAT_WS(':', ELT(1 + n % 3, 'web', 'api', 'batch'), ELT(1 + n % 4, 'Order', 'User', 'Cart', 'Refund'), n % 977),
       CONCAT('{"level": "', ELT(1 + (n % 50 = 0), 'info', 'error'), '", "ms": ', n % 400, '}'),
       -- A quarter of the rows fall in one second, and a few have no time.
       IF(n % 1000 = 7, NULL, TIMESTAMP '2024-03-01 00:00:00' + INTERVAL IF(n % 4 = 0, 5000, n) SECOND)
FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d AS n FROM digit a, digit b, digit c, digit e, digit f WHERE f.d < 2) numbers;
DROP TABLE digit;
