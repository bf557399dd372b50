-- Each op's own time, summed by name and step.
CREATE VIEW _op_in_step AS
SELECT step_id, name, count(*) AS calls, sum(ml_op.dur - coalesce(child.dur, 0)) AS self_ns
FROM ml_op LEFT JOIN _in_children AS child USING (id)
WHERE ml_op.dur >= 0
GROUP BY step_id, name;
