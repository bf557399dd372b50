-- An op's tensor inputs as text, "[32,16] [16,8]". The engine has each dimension as an arg of its
-- own, in order, and nothing for a scalar.
CREATE TABLE _shape (arg_set_id INTEGER PRIMARY KEY, shapes TEXT);

INSERT INTO _shape
SELECT
  arg_set_id,
  substr(group_concat(iif(substr(key, -3) = '[0]', '] [', ',') || int_value, ''), 3) || ']'
FROM args
WHERE flat_key IN _shape_key
GROUP BY arg_set_id;
