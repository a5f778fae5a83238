DELETE FROM line WHERE o = 6;
DELETE FROM orders WHERE id = 6;
INSERT INTO orders VALUES (7, 'c7', '7', 'new'), (8, 'x', '8', NULL);
UPDATE visit SET at = '2030-01-01' WHERE id = 1
