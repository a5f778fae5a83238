-- 10,000 generated railway tickets, of 2,000 passengers.
SET NAMES utf8mb4;
CREATE DATABASE railway CHARACTER SET utf8mb4;
USE railway;

CREATE TABLE ticket (
  id BIGINT PRIMARY KEY,
  passenger CHAR(8) NOT NULL,
  train VARCHAR(6) NOT NULL,
  origin VARCHAR(10) NOT NULL,
  destination VARCHAR(10) NOT NULL,
  departs DATETIME NOT NULL,
  seat VARCHAR(6),
  fare DECIMAL(7, 2) NOT NULL,
  KEY (passenger)
);

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
INSERT INTO ticket
SELECT 20240000000 + n, CONCAT('P', LPAD(n * 7 % 2000, 7, '0')), CONCAT('G', 100 + n % 37),
       ELT(1 + n % 3, '北京南', '天津西', '济南西'), ELT(1 + n % 4, '上海虹桥', '南京南', '杭州东', '苏州北'),
       TIMESTAMP '2024-02-01 06:00:00' + INTERVAL n DIV 37 HOUR,
       IF(n % 20 = 0, NULL, CONCAT(1 + n % 16, '-', 1 + n % 17, ELT(1 + n % 5, 'A', 'B', 'C', 'D', 'F'))), 180 + n % 12 * 34.5
FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n FROM digit a, digit b, digit c, digit e) numbers;
DROP TABLE digit;
