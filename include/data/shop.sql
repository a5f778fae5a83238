-- A generated shop with the dirt of many years: 1,000 customers, 3,000 orders, 9,000 lines. Loads on MySQL 8 and MariaDB.
SET NAMES utf8mb4;
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE customer (
  id INT PRIMARY KEY,
  first_name VARCHAR(30),
  last_name VARCHAR(30),
  email VARCHAR(60),
  phone VARCHAR(30),
  gender VARCHAR(6),
  age VARCHAR(5),
  born VARCHAR(10),
  address VARCHAR(80),
  tags VARCHAR(40),
  password CHAR(32)
);
CREATE TABLE product (id INT PRIMARY KEY, title VARCHAR(40), details TEXT);
CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, placed DATETIME, status TINYINT, KEY (customer_id));
CREATE TABLE line (order_id INT, position INT, product_id INT, price DECIMAL(8,3), quantity INT, PRIMARY KEY (order_id, position));

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE number (n INT PRIMARY KEY) SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n FROM digit a, digit b, digit c, digit e;

INSERT INTO customer
SELECT n, ELT(1 + n % 5, 'Ada', 'Bo', 'Chen', 'Dara', 'Émile'), ELT(1 + n % 7, 'Li', 'Müller', 'Okafor', 'Silva', '王', 'Kim', 'Novak'),
       CONCAT('customer', n, '@example.com'), CONCAT('+44 20 7946 ', LPAD(n % 1000, 4, '0')), ELT(1 + n % 4, 'M', 'F', '男', '女'),
       20 + n % 50, CONCAT(LPAD(1 + n % 28, 2, '0'), '/', LPAD(1 + n % 12, 2, '0'), '/', 2005 - n % 50),
       CONCAT(n, ' High Street, ', ELT(1 + n % 3, 'Leeds', 'York', 'Bath'), ', UK'), ELT(1 + n % 3, '', 'new', 'VIP; newsletter'), MD5(n)
FROM number WHERE n <= 1000;
INSERT INTO product SELECT n, CONCAT('Product ', n), CONCAT('{"grams": ', n * 10, '}') FROM number WHERE n <= 60;
INSERT INTO orders SELECT n, 1 + n * 7 % 1000, TIMESTAMP '2024-01-01 09:00:00' + INTERVAL n DAY, n % 3 FROM number WHERE n <= 3000;
INSERT INTO line SELECT id, d, 1 + (id * 3 + d) % 50, 1 + id * d % 4000 / 100, 1 + (id + d) % 4 FROM orders, digit WHERE d BETWEEN 1 AND 3;
DROP TABLE digit, number;

-- The dirt.
SET sql_mode = '';
UPDATE customer SET email = CONCAT(' ', UPPER(email)) WHERE id % 40 = 0;
UPDATE customer SET email = 'none' WHERE id % 125 = 1;
UPDATE customer SET phone = '０２０ ７９４６ ０００２' WHERE id = 2;
UPDATE customer SET gender = 'n/a' WHERE id % 200 = 3;
UPDATE customer SET age = ELT(id / 300, '12a', '250', '-1') WHERE id % 300 = 0;
UPDATE customer SET born = '30/02/1990' WHERE id IN (7, 77);
UPDATE customer SET first_name = NULL, address = 'unknown' WHERE id = 11;
UPDATE product SET details = '{"grams": ' WHERE id = 13;
UPDATE orders SET placed = '0000-00-00' WHERE id = 5;
UPDATE orders SET customer_id = 9999 WHERE id IN (100, 200);
UPDATE orders SET customer_id = NULL WHERE id = 400;
UPDATE line SET price = 26.555 WHERE order_id % 500 = 1 AND position = 1;
UPDATE line SET quantity = 0 WHERE order_id % 1000 = 2 AND position = 2;
