-- A generated school: 2,000 students with 25 marks each, and a few dirty values. Loads on MySQL 8 and MariaDB.
SET NAMES utf8mb4;
CREATE DATABASE school CHARACTER SET utf8mb4;
USE school;

CREATE TABLE student (
  id INT PRIMARY KEY,
  name VARCHAR(40),
  gender CHAR(1),
  born DATE,
  password CHAR(8) NOT NULL
);
CREATE TABLE lesson (lessonid INT PRIMARY KEY, lessonname VARCHAR(60) NOT NULL);
CREATE TABLE mark (id INT, lessonid INT, score INT, PRIMARY KEY (id, lessonid));

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);

INSERT INTO lesson VALUES
  (101, 'Java编程技术'), (102, '数据库技术'), (103, '高等数学'), (104, '线性代数'), (105, '概率论'),
  (106, '大学英语'), (107, '大学物理'), (108, '数据结构'), (109, '操作系统'), (110, '计算机网络'),
  (111, '编译原理'), (112, '软件工程'), (113, '离散数学'), (114, '算法设计'), (115, '人工智能'),
  (116, '机器学习'), (117, '信息安全'), (118, '数字电路'), (119, '计算机组成'), (120, '分布式系统'),
  (121, '图形学'), (122, '体育'), (123, '大学语文'), (124, '经济学'), (125, '科技写作');

INSERT INTO student
SELECT 2017001 + n,
       CONCAT(SUBSTRING('张王李赵刘陈杨黄周吴徐孙马朱胡郭何林罗高', 1 + n % 20, 1),
              SUBSTRING('晓志文建国海春明小永丽秀玉', 1 + n % 13, 1),
              SUBSTRING('强芳伟娜敏静军磊洋艳勇杰娟涛超霞平', 1 + n % 17, 1)),
       IF(n % 2, '女', '男'),
       DATE '1998-09-01' + INTERVAL n * 37 % 730 DAY,
       LPAD(HEX(CRC32(n)), 8, '0')
FROM (SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d AS n FROM digit a, digit b, digit c, digit e WHERE a.d < 2) numbers;

INSERT INTO mark SELECT id, lessonid, 40 + CRC32(CONCAT(id, lessonid)) % 61 FROM student, lesson;
DROP TABLE digit;

-- The dirt.
SET sql_mode = '';
UPDATE student SET name = CONCAT(' ', name, '　') WHERE id IN (2017001, 2017400, 2018250);
UPDATE student SET gender = '?' WHERE id IN (2017010, 2018020);
UPDATE student SET born = '0000-00-00' WHERE id = 2017033;
UPDATE mark SET score = 850 WHERE id = 2017005 AND lessonid = 103;
UPDATE mark SET score = -1 WHERE id IN (2017777, 2018888) AND lessonid = 110;
UPDATE mark SET score = NULL WHERE id = 2017001 AND lessonid = 122;
INSERT INTO mark VALUES (2016999, 101, 72), (2016999, 102, 64);
