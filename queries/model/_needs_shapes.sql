CREATE VIEW _needs_shapes AS
SELECT 'the trace has no input shapes. Record with record_shapes=True in PyTorch.' AS advice
WHERE NOT EXISTS (SELECT 1 FROM args WHERE flat_key IN _shape_key);

CREATE VIEW _needs_flops AS
SELECT advice
FROM _needs_shapes
WHERE NOT EXISTS (SELECT 1 FROM slice WHERE category = 'kernel' AND _arg!(arg_set_id, 'flops') > 0);
