-- Calls, total time and own time of the slices of one category. Unfinished ones count no time.
CREATE PERFETTO MACRO _time_by_name(wanted Expr) RETURNS TableOrSubquery AS (
  WITH
    inclusive AS MATERIALIZED (
      SELECT name, count(*) AS calls, sum(max(dur, 0)) AS total_ns
      FROM slice
      WHERE category = $wanted
      GROUP BY name
    ),
    nested AS MATERIALIZED (
      SELECT name, sum(child.dur) AS dur
      FROM _in_children AS child CROSS JOIN slice USING (id)
      WHERE +category = $wanted AND +slice.dur > 0
      GROUP BY +name
    )
  SELECT name, calls, total_ns, total_ns - coalesce(dur, 0) AS self_ns
  FROM inclusive LEFT JOIN nested USING (name)
);
