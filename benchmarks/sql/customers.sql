-- Customers with text that needs converting, and about one dirty value in a hundred.
CREATE TABLE customer (
  id INT PRIMARY KEY, name VARCHAR(40), email VARCHAR(60), phone VARCHAR(20), gender CHAR(1), age VARCHAR(4),
  born VARCHAR(10), address VARCHAR(60), tags VARCHAR(30), price DECIMAL(9,3), quantity INT, joined DATETIME
);
INSERT INTO customer
SELECT n, CONCAT(IF(n % 97, '', ' '), ELT(1 + n % 3, 'Ada', 'Émile', '张晓强'), ' ', LEFT(MD5(n), 7)),
       IF(n % 499, CONCAT('customer', n, '@example.com'), 'none'), CONCAT(IF(n % 101, '', '+'), 4400000000 + n * 7),
       ELT(1 + n % 2, '男', '女'), IF(n % 997, 18 + n % 60, '12a'),
       DATE_FORMAT(DATE '1950-01-01' + INTERVAL CRC32(n) % 20000 DAY, '%d/%m/%Y'),
       CONCAT(n % 300, ' High Street,', ELT(1 + n % 3, 'Leeds', 'York', 'Bath'), ',UK'), ELT(1 + n % 3, '', 'new', 'vip;newsletter'),
       CRC32(n) % 100000 / IF(n % 503, 100, 1000), 1 + n % 9, TIMESTAMP '2020-01-01 00:00:00' + INTERVAL n * 97 SECOND
FROM {numbers} WHERE n <= {rows} ORDER BY n;
