-- One row is an op name in a whole step.
--
-- @needs ops, steps
-- @column step: The step's number.
-- @column name: The op.
-- @column calls: How many times it ran.
-- @column self_ns: Its length without the spans directly inside it.
SELECT step, name, calls, self_ns
FROM _op_in_step JOIN ml_step USING (step_id)
WHERE is_whole
ORDER BY step_id, self_ns DESC, name;
