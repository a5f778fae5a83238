CREATE TABLE item (id INT PRIMARY KEY);
CREATE TABLE trait (id INT PRIMARY KEY, item_id INT, kind_id INT, amount INT);
CREATE TABLE kind (id INT PRIMARY KEY, code VARCHAR(9));
INSERT INTO item VALUES (1);
INSERT INTO trait VALUES (1, 1, 1, 10), (2, 1, 9, 20);
INSERT INTO kind VALUES (1, 'width');
