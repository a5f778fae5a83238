CREATE TABLE author (id INT PRIMARY KEY);
CREATE TABLE book (isbn CHAR(2) PRIMARY KEY, written_by INT, FOREIGN KEY (written_by) REFERENCES author (id));
INSERT INTO author VALUES (1), (2);
INSERT INTO book VALUES ('b', 1), ('a', 1), ('c', NULL);
