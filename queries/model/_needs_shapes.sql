CREATE VIEW _needs_shapes AS
SELECT 'the trace has no input shapes. Record with record_shapes=True in PyTorch.' AS advice
WHERE NOT EXISTS (SELECT 1 FROM args WHERE flat_key IN _shape_key);

CREATE VIEW _needs_flops AS
SELECT coalesce(
  (SELECT advice FROM _needs_shapes),
  'the trace has no matmul, convolution or attention op of PyTorch''s own. Those inside a graph, '
  || 'or fused into another kernel, leave no shapes; record a step in eager mode.'
) AS advice
WHERE NOT EXISTS (SELECT 1 FROM _op_flops)
  AND NOT EXISTS (SELECT 1 FROM slice WHERE category = 'kernel' AND _arg!(arg_set_id, 'flops') > 0);
