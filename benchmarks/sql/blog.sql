-- The tables of include/data/blog.sql. A post has 1 to 7 settings, up to 4 tags and up to 9 comments.
CREATE TABLE account (id INT PRIMARY KEY, handle VARCHAR(30) NOT NULL, email VARCHAR(60) NOT NULL, password_hash CHAR(64) NOT NULL);
CREATE TABLE post (
  id INT PRIMARY KEY, author_id INT NOT NULL, title VARCHAR(80) NOT NULL, body TEXT NOT NULL,
  is_pinned TINYINT(1) NOT NULL, published_at DATETIME NOT NULL, KEY (author_id)
);
CREATE TABLE post_meta (
  id INT PRIMARY KEY, post_id INT NOT NULL, meta_key VARCHAR(40) NOT NULL, meta_value VARCHAR(200), KEY (post_id)
);
CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(30) NOT NULL);
CREATE TABLE post_tag (post_id INT NOT NULL, tag_id INT NOT NULL, PRIMARY KEY (post_id, tag_id), KEY (tag_id));
CREATE TABLE comment (
  id INT PRIMARY KEY, post_id INT NOT NULL, account_id INT NOT NULL, body VARCHAR(200) NOT NULL,
  is_approved TINYINT(1) NOT NULL, written_at DATETIME NOT NULL, KEY (post_id), KEY (account_id)
);
INSERT INTO account
SELECT n, CONCAT('sprout', n), CONCAT('account', n, '@example.com'), SHA2(n, 256) FROM {numbers} WHERE n <= LEAST(5000, {rows});
INSERT INTO tag SELECT n, CONCAT('topic ', n) FROM {numbers} WHERE n <= LEAST(500, 4 * {rows});
INSERT INTO post
SELECT n, 1 + n * 31 % LEAST(5000, {rows}), CONCAT('Garden diary, entry ', n), REPEAT('Sowed the beans. ', 1 + n % 20),
       n % 25 = 1, TIMESTAMP '2020-01-01 00:00:00' + INTERVAL {seconds}
FROM {numbers} WHERE n <= {rows} ORDER BY n;
INSERT INTO post_meta
SELECT 7 * id + d, id, ELT(1 + d, 'layout', 'cover_image', 'weather', 'language', 'slug', 'licence', 'editor'),
       LEFT(MD5(7 * id + d), 6 + d)
FROM post, digit WHERE d <= id % 7 ORDER BY 1;
INSERT INTO post_tag SELECT id, 1 + (id * 13 + d) % LEAST(500, 4 * {rows}) FROM post, digit WHERE d < id % 5 ORDER BY 1, 2;
INSERT INTO comment
SELECT 10 * id + d, id, 1 + (id * 17 + d * 977) % LEAST(5000, {rows}), REPEAT('Good tip. ', 1 + (id + d) % 6),
       (id + d) % 9 > 0, published_at + INTERVAL d HOUR
FROM post, digit WHERE d < id * 3 % 10 ORDER BY 1;
