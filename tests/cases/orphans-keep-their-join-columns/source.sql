CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, quantity INT, price INT);
CREATE TABLE note (id INT PRIMARY KEY, order_id INT, body TEXT);
INSERT INTO orders VALUES (1);
INSERT INTO line VALUES (1, 1, 2, 30), (2, 9, 3, 40);
INSERT INTO note VALUES (1, 9, 'late');
