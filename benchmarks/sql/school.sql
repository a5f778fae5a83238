-- Clean students with 25 marks each.
CREATE TABLE student (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, gender CHAR(1) NOT NULL);
CREATE TABLE lesson (lessonid INT PRIMARY KEY, lessonname VARCHAR(60) NOT NULL);
CREATE TABLE mark (id INT, lessonid INT, score INT, PRIMARY KEY (id, lessonid));
INSERT INTO lesson SELECT 100 + n, CONCAT('数据库技术', n) FROM {numbers} WHERE n <= 25;
INSERT INTO student SELECT 2017000 + n, CONCAT('张晓强', n), IF(n % 2, '男', '女') FROM {numbers} WHERE n <= {rows};
INSERT INTO mark SELECT id, lessonid, CRC32(CONCAT(id, lessonid)) % 101 FROM student, lesson ORDER BY id, lessonid;
