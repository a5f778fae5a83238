CREATE TABLE file (id INT PRIMARY KEY, name VARCHAR(40), content MEDIUMBLOB);
INSERT INTO file SELECT n, CONCAT('scan', n, '.tif'), REPEAT(UNHEX(SHA2(n, 512)), 16384) FROM {numbers} WHERE n <= {rows};
