-- When does each step's marker begin, and how long is it?
-- One row is a whole step, in order.
--
-- @needs steps
-- @column step: The step's number.
-- @column start_ns: Its start.
-- @column dur_ns: Its marker's length.
SELECT step, ts AS start_ns, dur AS dur_ns FROM ml_step WHERE is_whole ORDER BY step_id;
