CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(30), phone VARCHAR(20), age INT, price DECIMAL(6,3), tags SET('A','b'), born DATE);
INSERT INTO t VALUES
  (1, '　Ｓtraße \t é ', '+1 (20) 3', 131, 26.555, 'A,b', '1899-12-31'),
  (2, '   ', 'none', -1, 999.999, '', '2020-05-00'),
  (3, 'x', NULL, NULL, 1.500, NULL, NULL),
  (4, 'a name that is too long', '1', 1, 1, 'b', NULL);
