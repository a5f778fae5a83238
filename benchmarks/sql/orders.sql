-- Orders with one to seven lines each, and 5,000 products: decimals, dates and NULLs. PostgreSQL takes it too.
CREATE TABLE product (id INT PRIMARY KEY, name VARCHAR(60) NOT NULL, price DECIMAL(9,2) NOT NULL, withdrawn DATE);
CREATE TABLE orders (
  id INT PRIMARY KEY, customer INT NOT NULL, placed {datetime} NOT NULL, shipped DATE, total DECIMAL(12,2) NOT NULL,
  note VARCHAR(80)
);
CREATE TABLE line (
  id INT PRIMARY KEY, order_id INT NOT NULL, product_id INT NOT NULL, quantity INT NOT NULL,
  price DECIMAL(9,2) NOT NULL, discount DECIMAL(4,3)
);
INSERT INTO product
SELECT n, CONCAT('Product ', LEFT(MD5(CONCAT(n)), 12)), n * 37 % 20000 / 100.0,
       CASE WHEN n % 10 = 0 THEN DATE '2023-06-30' END
FROM {numbers} WHERE n <= LEAST(5000, 7 * {rows});
INSERT INTO orders
SELECT n, n * 31 % 50000, TIMESTAMP '2020-01-01 00:00:00' + INTERVAL {seconds},
       CASE WHEN n % 7 > 0 THEN CAST(TIMESTAMP '2020-01-03 00:00:00' + INTERVAL {seconds} AS DATE) END,
       n * 131 % 1000000 / 100.0, CASE WHEN n % 5 = 0 THEN CONCAT('Leave it at door ', n % 90) END
FROM {numbers} WHERE n <= {rows} ORDER BY n;
INSERT INTO line
SELECT 7 * id + d, id, 1 + (id * 13 + d * 977) % LEAST(5000, 7 * {rows}), 1 + (id + d) % 9,
       (id * 71 + d * 4099) % 50000 / 100.0, CASE WHEN (id + d) % 4 = 0 THEN id % 300 / 1000.0 END
FROM orders, digit WHERE d <= id % 7 ORDER BY 1;
CREATE INDEX line_order ON line (order_id);
