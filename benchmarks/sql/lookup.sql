-- Each visit looks up one of twenty times as many people.
CREATE TABLE person (id INT PRIMARY KEY, name VARCHAR(40), born INT);
CREATE TABLE visit (id INT PRIMARY KEY, person_id INT, page VARCHAR(40));
INSERT INTO person SELECT n, CONCAT('Person ', n), 1940 + n % 70 FROM {numbers} WHERE n <= 20 * {rows} ORDER BY n;
INSERT INTO visit SELECT n, 1 + CRC32(n) % (20 * {rows}), CONCAT('/page/', n % 500) FROM {numbers} WHERE n <= {rows} ORDER BY n;
