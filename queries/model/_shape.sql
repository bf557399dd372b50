-- The shapes of every op, for queries that want most of them.
CREATE TABLE _shape (arg_set_id INTEGER PRIMARY KEY, shapes TEXT);

INSERT INTO _shape
SELECT arg_set_id, _shapes_text!() FROM args WHERE flat_key IN _shape_key GROUP BY arg_set_id;
