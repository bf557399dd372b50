-- One row is an HLO op, the most kernel time first.
--
-- @needs kernels, hlo
-- @param limit = 20: How many rows.
-- @column hlo_module: The compiled program, where the kernel names it.
-- @column hlo_op: The op. NULL for a kernel that is no part of a program.
-- @column scope: The JAX primitive under its `named_scope`s, where recorded.
-- @column calls: Kernels run.
-- @column total_ns: Their total length.
SELECT
  _arg!(arg_set_id, 'hlo_module') AS hlo_module,
  op_name AS hlo_op,
  coalesce(nullif(_arg!(arg_set_id, 'tf_op'), 'XlaModule:'), nullif(_arg!(arg_set_id, 'name'), 'kernel')) AS scope,
  count(*) AS calls,
  sum(dur) AS total_ns
FROM ml_kernel
GROUP BY 1, 2, 3
ORDER BY total_ns DESC, 1, 2, 3
LIMIT $limit;
