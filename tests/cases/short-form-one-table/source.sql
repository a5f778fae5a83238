CREATE TABLE student (id INT PRIMARY KEY, name VARCHAR(9), gender CHAR(1));
CREATE TABLE lesson (lessonid INT PRIMARY KEY, lessonname VARCHAR(20));
CREATE TABLE mark (id INT, lessonid INT, score INT, PRIMARY KEY (id, lessonid));
INSERT INTO student VALUES (1, '张晓强', '男'), (2, '王芳', '女'), (3, '李伟', '男');
INSERT INTO lesson VALUES (101, 'Java'), (102, 'A and B');
INSERT INTO mark VALUES (1, 101, 85), (1, 102, 50), (2, 102, 70), (2, 999, 90), (9, 101, 60);
