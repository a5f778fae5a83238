-- Text keys of two and three columns.
CREATE TABLE account (region CHAR(2), code VARCHAR(20), holder VARCHAR(40), PRIMARY KEY (region, code));
CREATE TABLE entry (
  region CHAR(2), code VARCHAR(20), reference VARCHAR(12), amount INT, memo VARCHAR(40), PRIMARY KEY (region, code, reference)
);
INSERT INTO account SELECT ELT(1 + n % 3, 'eu', 'us', 'cn'), LEFT(MD5(n), 16), CONCAT('Holder ', n) FROM {numbers} WHERE n <= {rows};
INSERT INTO entry SELECT region, code, CONCAT('r', d), CRC32(CONCAT(code, d)) % 9000, CONCAT('memo ', d, LEFT(code, 5))
FROM account, digit ORDER BY 1, 2, 3;
