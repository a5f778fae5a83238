-- A generated travel site: members write guides to sights, attach photos to them, comment on them and like them.
SET NAMES utf8mb4;
CREATE DATABASE travel CHARACTER SET utf8mb4;
USE travel;

CREATE TABLE member (id INT PRIMARY KEY, name VARCHAR(30) NOT NULL, home VARCHAR(20), about VARCHAR(200));
CREATE TABLE sight (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, city VARCHAR(20) NOT NULL, price DECIMAL(6, 2));
CREATE TABLE guide (
  id INT PRIMARY KEY, sight_id INT NOT NULL, member_id INT NOT NULL, title VARCHAR(60) NOT NULL, body TEXT,
  FOREIGN KEY (sight_id) REFERENCES sight (id), FOREIGN KEY (member_id) REFERENCES member (id)
);
CREATE TABLE attachment (
  id INT PRIMARY KEY, guide_id INT NOT NULL, path VARCHAR(80) NOT NULL, bytes INT NOT NULL,
  FOREIGN KEY (guide_id) REFERENCES guide (id)
);
CREATE TABLE comment (
  id INT PRIMARY KEY, guide_id INT NOT NULL, member_id INT NOT NULL, body VARCHAR(200), written DATETIME NOT NULL,
  FOREIGN KEY (guide_id) REFERENCES guide (id), FOREIGN KEY (member_id) REFERENCES member (id)
);
CREATE TABLE guide_like (
  guide_id INT NOT NULL, member_id INT NOT NULL, PRIMARY KEY (guide_id, member_id),
  FOREIGN KEY (guide_id) REFERENCES guide (id), FOREIGN KEY (member_id) REFERENCES member (id)
);

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE counter (n INT PRIMARY KEY);
INSERT INTO counter SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d FROM digit a, digit b, digit c, digit e WHERE e.d < 5;

INSERT INTO member
SELECT n, CONCAT('traveller', n), ELT(1 + n % 4, '北京', '上海', '成都', '西安'), REPEAT('喜欢旅行和摄影。', 1 + n % 6)
FROM counter WHERE n <= 300;
INSERT INTO sight
SELECT n, CONCAT(ELT(1 + n % 3, '古城', '山水', '博物馆'), n), ELT(1 + n % 5, '北京', '杭州', '桂林', '西安', '大理'), 15 * (n % 9)
FROM counter WHERE n <= 50;
-- Squares and cubes crowd the guides, comments and likes round the first few parents, as popularity does.
INSERT INTO guide
SELECT n, 1 + (n - 1) * (n - 1) DIV 800, 1 + n * 7 % 300, CONCAT('一日游攻略 ', n), REPEAT('早上出发，人少，风景好。', 10 + n % 30)
FROM counter WHERE n <= 200;
INSERT INTO attachment
SELECT n, 1 + n % 200, CONCAT('photos/', MD5(n), '.jpg'), 200000 + n * 7919 % 900000 FROM counter WHERE n <= 600;
INSERT INTO comment
SELECT n, 1 + (n - 1) * (n - 1) * (n - 1) DIV 40000000, 1 + n * 13 % 300, REPEAT('很有用，谢谢！', 1 + n % 4),
       TIMESTAMP '2024-05-01 08:00:00' + INTERVAL n HOUR
FROM counter WHERE n <= 2000;
INSERT INTO guide_like SELECT DISTINCT 1 + (n - 1) * (n - 1) DIV 125000, 1 + n * 17 % 300 FROM counter;
DROP TABLE digit, counter;
