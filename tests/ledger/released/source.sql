CREATE TABLE tag (name VARCHAR(9) PRIMARY KEY);
CREATE TABLE orders (id INT PRIMARY KEY, code CHAR(4) NOT NULL, age VARCHAR(4), tag VARCHAR(9), KEY (tag));
CREATE TABLE line (id INT PRIMARY KEY, o INT, KEY (o));
CREATE TABLE visit (id INT NOT NULL, kind ENUM('in', 'out'), at DATETIME, KEY (at));
INSERT INTO tag VALUES ('new'), ('old'), ('unused');
INSERT INTO orders SELECT n, CONCAT('c', n), IF(n = 2, 'n/a', n), IF(n % 2, 'new', 'old') FROM numbers WHERE n <= 6;
INSERT INTO line SELECT n, IF(n = 120, 99, 1 + n % 6) FROM numbers;
INSERT INTO visit SELECT n, 1 + n % 2, TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n DAY FROM numbers WHERE n <= 5
