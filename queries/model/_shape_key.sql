-- PyTorch spelled it with a small d in 2021.
CREATE VIEW _shape_key (flat_key) AS
VALUES ('args.Input Dims'), ('args.Input dims'), ('debug.Input Dims'), ('debug.Input dims');

-- One dimension of one input: `_dim!(arg_set_id, '[0][1]')`.
CREATE PERFETTO MACRO _dim(set_id Expr, path Expr) RETURNS Expr AS
coalesce(
  extract_arg($set_id, 'args.Input Dims' || $path),
  extract_arg($set_id, 'args.Input dims' || $path),
  extract_arg($set_id, 'debug.Input Dims' || $path),
  extract_arg($set_id, 'debug.Input dims' || $path)
);

-- An op's tensor inputs as text, "[32,16] [16,8]", from its rows in `args`. The engine has each
-- dimension as an arg of its own, in order, and nothing for a scalar.
CREATE PERFETTO MACRO _shapes_text() RETURNS Expr AS
substr(group_concat(iif(substr(key, -3) = '[0]', '] [', ',') || int_value, ''), 3) || ']';

CREATE PERFETTO MACRO _shapes_of(set_id Expr) RETURNS Expr AS (
  SELECT _shapes_text!() FROM args WHERE args.arg_set_id = $set_id AND +flat_key IN _shape_key
);
