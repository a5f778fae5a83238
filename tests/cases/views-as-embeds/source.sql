CREATE TABLE member (id INT PRIMARY KEY, name VARCHAR(9));
CREATE TABLE post (id INT PRIMARY KEY, member_id INT);
INSERT INTO member VALUES (1, 'Ann'), (2, 'Bo'), (3, 'Cy');
INSERT INTO post VALUES (10, 1), (11, 1), (12, NULL);
CREATE VIEW members AS SELECT * FROM member;
CREATE VIEW posts AS SELECT * FROM post;
