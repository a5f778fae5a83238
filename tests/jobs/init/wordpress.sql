-- A blog laid out as WordPress lays one out: no foreign keys, 0 for "none", and key/value tables with their own ids.
CREATE TABLE wp_users (
  ID BIGINT UNSIGNED PRIMARY KEY, user_login VARCHAR(60) NOT NULL, user_pass VARCHAR(255) NOT NULL,
  user_email VARCHAR(100) NOT NULL, user_registered DATETIME NOT NULL, KEY (user_login), KEY (user_email));
CREATE TABLE wp_usermeta (
  umeta_id BIGINT UNSIGNED PRIMARY KEY, user_id BIGINT UNSIGNED NOT NULL, meta_key VARCHAR(255), meta_value LONGTEXT,
  KEY (user_id), KEY (meta_key(191)));
CREATE TABLE wp_posts (
  ID BIGINT UNSIGNED PRIMARY KEY, post_author BIGINT UNSIGNED NOT NULL, post_date DATETIME NOT NULL,
  post_title TEXT NOT NULL, post_content LONGTEXT NOT NULL, post_status VARCHAR(20) NOT NULL,
  post_parent BIGINT UNSIGNED NOT NULL, menu_order INT NOT NULL, post_type VARCHAR(20) NOT NULL,
  comment_count BIGINT NOT NULL, KEY (post_type, post_status, post_date, ID), FULLTEXT (post_title, post_content));
CREATE TABLE wp_postmeta (
  meta_id BIGINT UNSIGNED PRIMARY KEY, post_id BIGINT UNSIGNED NOT NULL, meta_key VARCHAR(255), meta_value LONGTEXT,
  KEY (post_id), KEY (meta_key(191)));
CREATE TABLE wp_comments (
  comment_ID BIGINT UNSIGNED PRIMARY KEY, comment_post_ID BIGINT UNSIGNED NOT NULL, comment_author TINYTEXT NOT NULL,
  comment_date DATETIME NOT NULL, comment_content TEXT NOT NULL, comment_parent BIGINT UNSIGNED NOT NULL,
  user_id BIGINT UNSIGNED NOT NULL, KEY (comment_post_ID));
CREATE TABLE wp_options (
  option_id BIGINT UNSIGNED PRIMARY KEY, option_name VARCHAR(191) NOT NULL UNIQUE, option_value LONGTEXT NOT NULL);

INSERT INTO wp_users SELECT n, CONCAT('user', n), 'hash', CONCAT(n, '@example.com'), '2020-01-01' FROM numbers WHERE n <= 4;
INSERT INTO wp_usermeta SELECT n, (n + 1) DIV 2, IF(n % 2, 'nickname', 'locale'), n FROM numbers WHERE n <= 8;
INSERT INTO wp_posts SELECT n, n % 4 + 1, '2021-01-01' + INTERVAL n DAY, CONCAT('Post ', n), 'Some words', 'publish',
  IF(n > 35, 1, 0), n % 3, 'post', 0 FROM numbers WHERE n <= 40;
INSERT INTO wp_postmeta SELECT n, (n + 2) DIV 3, ELT(n % 3 + 1, '_edit_lock', 'views', 'colour'), n FROM numbers WHERE n <= 120;
INSERT INTO wp_postmeta VALUES (121, 1, 'colour', 'again'), (122, 1, 'seo.title', 'dot'), (123, 2, NULL, 'null'), (124, 999, 'views', 'lost');
INSERT INTO wp_comments SELECT n, n % 5 + 1, 'Ann', '2022-01-01', 'Yes', IF(n = 9, 1, 0), n % 2 FROM numbers WHERE n <= 10;
INSERT INTO wp_options VALUES (1, 'siteurl', 'https://example.com');
