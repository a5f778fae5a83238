-- A shop laid out as Rails lays one out, in SQL that MySQL and PostgreSQL both take. STAMP is a date-time.
CREATE TABLE users (
  id BIGINT PRIMARY KEY, email VARCHAR(100) NOT NULL UNIQUE, name VARCHAR(40), password_digest VARCHAR(60),
  admin BOOLEAN NOT NULL, created_at STAMP NOT NULL);
CREATE TABLE user_settings (
  user_id BIGINT NOT NULL, name VARCHAR(40) NOT NULL, value TEXT, PRIMARY KEY (user_id, name),
  FOREIGN KEY (user_id) REFERENCES users (id));
CREATE TABLE addresses (id BIGINT PRIMARY KEY, street VARCHAR(40), city VARCHAR(40));
CREATE TABLE products (
  id BIGINT PRIMARY KEY, sku VARCHAR(20) NOT NULL UNIQUE, title VARCHAR(40), price DECIMAL(8, 2), created_by BIGINT);
CREATE TABLE product_translations (
  id BIGINT PRIMARY KEY, product_id BIGINT NOT NULL, locale VARCHAR(5) NOT NULL, title VARCHAR(40), blurb TEXT,
  UNIQUE (product_id, locale), FOREIGN KEY (product_id) REFERENCES products (id));
CREATE TABLE tags (id BIGINT PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE);
CREATE TABLE products_tags (
  product_id BIGINT NOT NULL, tag_id BIGINT NOT NULL, PRIMARY KEY (product_id, tag_id),
  FOREIGN KEY (product_id) REFERENCES products (id), FOREIGN KEY (tag_id) REFERENCES tags (id));
CREATE TABLE roles (id BIGINT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE roles_users (role_id BIGINT NOT NULL, user_id BIGINT NOT NULL, PRIMARY KEY (user_id, role_id));
CREATE TABLE orders (
  id BIGINT PRIMARY KEY, number VARCHAR(12), user_id BIGINT, ship_address_id BIGINT, created_at STAMP NOT NULL);
CREATE TABLE line_items (id BIGINT PRIMARY KEY, order_id BIGINT, product_id BIGINT, quantity INT);
CREATE INDEX line_items_order ON line_items (order_id);
CREATE TABLE order_transitions (
  id BIGINT PRIMARY KEY, order_id BIGINT NOT NULL, to_state VARCHAR(12), created_at STAMP NOT NULL,
  FOREIGN KEY (order_id) REFERENCES orders (id));
CREATE TABLE comments (
  id BIGINT PRIMARY KEY, commentable_type VARCHAR(40), commentable_id BIGINT, author_id BIGINT, body TEXT,
  created_at STAMP NOT NULL);
CREATE TABLE stock_counts (
  id BIGINT PRIMARY KEY, sku VARCHAR(20), counted_at STAMP NOT NULL, FOREIGN KEY (sku) REFERENCES products (sku));

INSERT INTO users VALUES
  (1, 'ann@example.com', 'Ann', 'hash', TRUE, '2020-01-01 08:00:00.123456'), (2, 'bo@example.com', 'Bo', 'hash', FALSE, '2020-01-02');
INSERT INTO user_settings VALUES (1, 'theme', 'dark'), (1, 'digest', NULL), (2, 'theme', 'light');
INSERT INTO addresses VALUES (1, '1 High St', 'Leeds'), (2, '2 Low St', 'York'), (3, 'Unused', 'Hull');
INSERT INTO products VALUES (1, 'A-1', 'Kettle', 20.50, 1), (2, 'B-2', 'Teapot', 9, 2);
INSERT INTO product_translations VALUES (1, 1, 'de', 'Kessel', NULL), (2, 1, 'fr', 'Bouilloire', 'Rapide');
INSERT INTO tags VALUES (1, 'kitchen'), (2, 'steel'), (3, 'unused');
INSERT INTO products_tags VALUES (1, 1), (1, 2), (2, 1);
INSERT INTO roles VALUES (1, 'editor'), (2, 'editor');
INSERT INTO roles_users VALUES (1, 1), (2, 1);
INSERT INTO orders VALUES (1, 'R1', 1, 1, '2021-01-01'), (2, 'R2', 1, 2, '2021-01-02');
INSERT INTO line_items VALUES (1, 1, 1, 1), (2, 1, 2, 3), (3, 2, 2, 1);
INSERT INTO order_transitions VALUES (1, 1, 'shipped', '2021-01-03'), (2, 1, 'paid', '2021-01-02');
INSERT INTO comments VALUES
  (1, 'Product', 1, 1, 'Loud', '2021-02-01'), (2, 'Shop::Order', 1, 2, 'Late', '2021-02-02'),
  (3, 'Gone', 1, 2, 'Old', '2021-02-03');
INSERT INTO stock_counts VALUES (1, 'B-2', '2021-03-01'), (2, NULL, '2021-03-02');
