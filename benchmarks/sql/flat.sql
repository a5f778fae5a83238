-- A narrow table with an integer key.
CREATE TABLE payment (id INT PRIMARY KEY, account INT, reference VARCHAR(30), amount DECIMAL(12,2), paid DATETIME);
INSERT INTO payment
SELECT n, n % 9973, CONCAT('invoice ', n), n % 100000 / 100, TIMESTAMP '2020-01-01 00:00:00' + INTERVAL 7 * n SECOND
FROM {numbers} WHERE n <= {rows} ORDER BY n;
