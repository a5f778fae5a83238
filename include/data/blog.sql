-- A generated blog: accounts write posts, tag them and comment on them. Each post's settings are key/value rows.
SET NAMES utf8mb4;
CREATE DATABASE blog CHARACTER SET utf8mb4;
USE blog;

CREATE TABLE account (
  id INT PRIMARY KEY, handle VARCHAR(30) NOT NULL UNIQUE, email VARCHAR(60) NOT NULL, password_hash CHAR(64) NOT NULL
);
CREATE TABLE post (
  id INT PRIMARY KEY, author_id INT NOT NULL, title VARCHAR(80) NOT NULL, body TEXT NOT NULL,
  is_pinned TINYINT(1) NOT NULL, published_at DATETIME NOT NULL,
  FOREIGN KEY (author_id) REFERENCES account (id)
);
CREATE TABLE post_meta (
  id INT PRIMARY KEY, post_id INT NOT NULL, meta_key VARCHAR(40) NOT NULL, meta_value VARCHAR(200),
  FOREIGN KEY (post_id) REFERENCES post (id)
);
CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(30) NOT NULL UNIQUE);
CREATE TABLE post_tag (
  post_id INT NOT NULL, tag_id INT NOT NULL, PRIMARY KEY (post_id, tag_id),
  FOREIGN KEY (post_id) REFERENCES post (id), FOREIGN KEY (tag_id) REFERENCES tag (id)
);
CREATE TABLE comment (
  id INT PRIMARY KEY, post_id INT NOT NULL, account_id INT NOT NULL, body VARCHAR(200) NOT NULL,
  is_approved TINYINT(1) NOT NULL, written_at DATETIME NOT NULL,
  FOREIGN KEY (post_id) REFERENCES post (id), FOREIGN KEY (account_id) REFERENCES account (id)
);

CREATE TABLE digit (d INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE counter (n INT PRIMARY KEY);
INSERT INTO counter SELECT 1 + a.d + 10 * b.d + 100 * c.d FROM digit a, digit b, digit c;

INSERT INTO account
SELECT n, CONCAT(ELT(1 + n % 4, 'sprout', 'trowel', 'mulch', 'acorn'), n), CONCAT('account', n, '@example.com'), SHA2(n, 256)
FROM counter WHERE n <= 20;
INSERT INTO tag VALUES (1, 'seeds'), (2, 'soil'), (3, 'pests'), (4, 'tools'), (5, 'harvest'), (6, 'balcony');
INSERT INTO post
SELECT n, 1 + n % 5, CONCAT('Garden diary, week ', n),
       ELT(1 + n % 3, 'Turned the compost.', 'Sowed the beans.', 'Slugs again.'), n % 25 = 1,
       TIMESTAMP '2024-03-04 09:00:00' + INTERVAL n - 1 WEEK
FROM counter WHERE n <= 60;
-- Every tenth post has no settings, and every seventh no tags.
INSERT INTO post_meta
SELECT 3 * id + d, id, ELT(1 + d, 'layout', 'cover_image', 'weather'),
       ELT(1 + d, IF(id % 2, 'wide', 'narrow'), CONCAT('week', id, '.jpg'), ELT(1 + id % 3, 'sun', 'rain', 'frost'))
FROM post, digit WHERE d <= id % 3 AND id % 10 > 0;
INSERT INTO post_tag SELECT id, 1 + (id - 1 + d) % 6 FROM post, digit WHERE d <= id % 3 AND id % 7 > 0;
-- Squares crowd the comments round the first posts, and the last ten have none. Every ninth awaits approval.
INSERT INTO comment
SELECT n, post.id, 1 + n * 7 % 20, ELT(1 + n % 3, 'Which variety?', 'Same here.', 'Good tip.'), n % 9 > 0,
       published_at + INTERVAL n HOUR
FROM counter JOIN post ON post.id = 1 + (n - 1) * (n - 1) DIV 3200 WHERE n <= 400;
DROP TABLE digit, counter;
