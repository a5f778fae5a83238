-- Clean students with 25 marks each. Set @students (up to 100,000) and choose a database first.
CREATE TABLE student (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, gender CHAR(1) NOT NULL);
CREATE TABLE lesson (lessonid INT PRIMARY KEY, lessonname VARCHAR(60) NOT NULL);
CREATE TABLE mark (id INT, lessonid INT, score INT, PRIMARY KEY (id, lessonid));

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE VIEW number AS
  SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d AS n FROM digit a, digit b, digit c, digit e, digit f;

INSERT INTO lesson SELECT 100 + n, CONCAT('数据库技术', n) FROM number WHERE n <= 25;
INSERT INTO student SELECT 2017000 + n, CONCAT('张晓强', n), IF(n % 2, '男', '女') FROM number WHERE n <= @students;
INSERT INTO mark SELECT id, lessonid, CRC32(CONCAT(id, lessonid)) % 101 FROM student, lesson ORDER BY id, lessonid;
ANALYZE TABLE student, lesson, mark;
