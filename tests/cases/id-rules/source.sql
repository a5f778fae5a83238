CREATE TABLE named (_id INT PRIMARY KEY, n INT);
CREATE TABLE unique_only (a INT, code VARCHAR(5) NOT NULL, UNIQUE (a), UNIQUE (code));
CREATE TABLE dated (z INT, day DATE, PRIMARY KEY (day, z));
INSERT INTO named VALUES (1, 2);
INSERT INTO unique_only VALUES (NULL, ' x ');
INSERT INTO dated VALUES (1, '0000-00-00');
